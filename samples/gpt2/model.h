// GPT-2's weights, laid out for the kernels. The Makefile defines WIDTH, HEAD, VOCABULARY and PANEL.
#ifndef MODEL_H
#define MODEL_H

#include <stdint.h>

typedef struct Linear {
    float *panels, *bias;
} Linear;

typedef struct Layer {
    float *attention_norm, *network_norm;
    Linear mix, merge, expand, contract;
} Layer;

typedef struct Model {
    int layer_count;
    int context; // the most tokens of a text
    int32_t end_of_text;
    float epsilon;
    float *words, *positions, *final_norm;
    Layer *layers;
} Model;

// From the folder's config.json and model.safetensors.
Model model_load(const char *folder);
void model_free(Model *model);

#endif
