// Loads a model as transformers saves it.
#include "model.h"

#include "kernels.h"
#include "safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SETTING = 1 << 20, MAX_NAME = 80 };

// Where the tensors of one part of the model are.
typedef struct Scope {
    const Safetensors *tensors;
    float *staging; // aligned room for the largest of a layer's matrices, or a panel
    char prefix[MAX_NAME];
} Scope;

static int setting(const File *file, const json_t *config, const char *key, int least) {
    const json_t *value = json_object_get(config, key);
    if (!json_is_integer(value) || json_integer_value(value) < least ||
        json_integer_value(value) > MAX_SETTING)
        fail("%s: '%s' must be an integer from %d to %d", file->path, key, least, MAX_SETTING);
    return (int)json_integer_value(value);
}

// Refuses the variants of the architecture that the kernels would compute wrongly.
static void check_variant(const File *file, const json_t *config) {
    json_t *supported =
        json_pack("{s:s, s:s, s:b, s:b, s:b}", "model_type", "gpt2", "activation_function", "gelu_new",
                  "scale_attn_weights", 1, "scale_attn_by_inverse_layer_idx", 0, "tie_word_embeddings", 1);
    const char *key = NULL;
    json_t *wanted = NULL;
    json_object_foreach(supported, key, wanted) {
        const json_t *value = json_object_get(config, key);
        if (value && !json_equal(value, wanted))
            fail("%s: '%s' must be %s", file->path, key, json_dumps(wanted, JSON_ENCODE_ANY));
    }
    json_decref(supported);
}

static Model read_config(const char *folder) {
    File file = file_open(folder, "config.json");
    json_t *config = file_json(&file, 0, file.size);
    check_variant(&file, config);
    int width = setting(&file, config, "n_embd", 1), heads = setting(&file, config, "n_head", 1);
    int vocabulary = setting(&file, config, "vocab_size", 1);
    if (width != WIDTH || heads != WIDTH / HEAD || vocabulary != VOCABULARY)
        fail("%s: the kernels were compiled for a model of another size\n"
             "help: make WIDTH=%d HEAD=%d VOCABULARY=%d",
             file.path, width, width / heads, vocabulary);
    Model model = {
        .layer_count = setting(&file, config, "n_layer", 1),
        .context = setting(&file, config, "n_positions", 1),
        .end_of_text = setting(&file, config, "eos_token_id", 0),
        .epsilon = (float)json_number_value(json_object_get(config, "layer_norm_epsilon")),
    };
    if (model.end_of_text >= VOCABULARY)
        fail("%s: 'eos_token_id' is outside the vocabulary", file.path);
    if (model.epsilon <= 0)
        fail("%s: 'layer_norm_epsilon' must be a positive number", file.path);
    json_decref(config);
    file_close(&file);
    return model;
}

static const void *find(const Scope *scope, const char *part, const char *kind, int rows, int columns) {
    char name[2 * MAX_NAME];
    snprintf(name, sizeof name, "%s%s.%s", scope->prefix, part, kind);
    return safetensors_find(scope->tensors, name, rows, columns);
}

static float *load(const Scope *scope, const char *part, const char *kind, int rows, int columns) {
    const void *bytes = find(scope, part, kind, rows, columns);
    size_t count = (size_t)(rows ? rows : 1) * (size_t)columns;
    return memcpy(allocate(count, sizeof(float)), bytes, count * sizeof(float));
}

static float *load_norm(const Scope *scope, const char *part) {
    float *norm = allocate(2, sizeof(float[WIDTH]));
    memcpy(norm, find(scope, part, "weight", 0, WIDTH), sizeof(float[WIDTH]));
    memcpy(norm + WIDTH, find(scope, part, "bias", 0, WIDTH), sizeof(float[WIDTH]));
    return norm;
}

static float *allocate_panels(int depth, int columns) {
    return allocate((size_t)(columns + PANEL - 1) / PANEL * (size_t)depth, sizeof(float[PANEL]));
}

static Linear load_linear(const Scope *scope, const char *part, int depth, int columns) {
    const void *matrix = find(scope, part, "weight", depth, columns);
    memcpy(scope->staging, matrix, (size_t)depth * (size_t)columns * sizeof(float));
    Linear linear = {allocate_panels(depth, columns), load(scope, part, "bias", 0, columns)};
    check(gpt2_arrange(depth, columns, scope->staging, linear.panels));
    return linear;
}

static float *load_words(const Scope *scope) {
    const char *matrix = find(scope, "wte", "weight", VOCABULARY, WIDTH);
    float *panels = allocate_panels(WIDTH, VOCABULARY);
    for (size_t first = 0; first < VOCABULARY; first += PANEL) {
        size_t count = VOCABULARY - first < PANEL ? VOCABULARY - first : PANEL;
        memcpy(scope->staging, matrix + first * sizeof(float[WIDTH]), count * sizeof(float[WIDTH]));
        check(gpt2_arrange_transposed(WIDTH, (int64_t)count, scope->staging, panels + first * WIDTH));
    }
    return panels;
}

static Layer load_layer(Scope scope, int index) {
    size_t length = strlen(scope.prefix);
    snprintf(scope.prefix + length, sizeof scope.prefix - length, "h.%d.", index);
    return (Layer){
        .attention_norm = load_norm(&scope, "ln_1"),
        .network_norm = load_norm(&scope, "ln_2"),
        .mix = load_linear(&scope, "attn.c_attn", WIDTH, 3 * WIDTH),
        .merge = load_linear(&scope, "attn.c_proj", WIDTH, WIDTH),
        .expand = load_linear(&scope, "mlp.c_fc", WIDTH, 4 * WIDTH),
        .contract = load_linear(&scope, "mlp.c_proj", 4 * WIDTH, WIDTH),
    };
}

Model model_load(const char *folder) {
    Model model = read_config(folder);
    Safetensors tensors = safetensors_open(folder, "model.safetensors");
    Scope scope = {&tensors, allocate(4 * WIDTH + PANEL, sizeof(float[WIDTH])), ""};
    // A model that was saved with its head has the rest one level down.
    if (json_object_get(tensors.header, "transformer.wte.weight"))
        strcpy(scope.prefix, "transformer.");
    model.words = load_words(&scope);
    model.positions = load(&scope, "wpe", "weight", model.context, WIDTH);
    model.final_norm = load_norm(&scope, "ln_f");
    model.layers = allocate((size_t)model.layer_count, sizeof(Layer));
    for (int i = 0; i < model.layer_count; i++)
        model.layers[i] = load_layer(scope, i);
    free(scope.staging);
    safetensors_close(&tensors);
    return model;
}

static void free_linear(Linear *linear) {
    free(linear->panels);
    free(linear->bias);
}

void model_free(Model *model) {
    for (Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        free(layer->attention_norm);
        free(layer->network_norm);
        free_linear(&layer->mix);
        free_linear(&layer->merge);
        free_linear(&layer->expand);
        free_linear(&layer->contract);
    }
    free(model->layers);
    free(model->words);
    free(model->positions);
    free(model->final_norm);
}
