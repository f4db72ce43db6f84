// The whole module: imports, constant arrays, functions, and the helpers that those call.
#include "numeric/saturating.h"
#include "targets/pallas/python/printer.h"

enum { MOST_LISTED = 256, NUMBERS_PER_LINE = 8, BYTES_PER_LINE = 48 };

// A short one as its numbers, and a long one as its bytes.
static void print_global(PyPrinter *p, const Global *global) {
    const Type *type = global->type;
    int64_t count = type_count(type);
    const char *name = map_get(&p->module_names, global), *dtype = py_dtype(type->dtype),
               *shape = py_shape(p, type);
    bool as_bytes = count > MOST_LISTED && dtype_bits(type->dtype) >= 8;
    if (count <= NUMBERS_PER_LINE)
        text_format(p->out, "%s = np.array([", name);
    else
        text_format(p->out, as_bytes ? "%s = np.frombuffer(bytes.fromhex(" : "%s = np.array([", name);
    for (int64_t at = 0, bytes = count * dtype_size(type->dtype); as_bytes && at < bytes; at++)
        text_format(p->out, "%s%02x%s", at % BYTES_PER_LINE ? "" : "\n    \"",
                    ((const uint8_t *)global->data)[at],
                    (at + 1) % BYTES_PER_LINE && at + 1 < bytes ? "" : "\"");
    for (int64_t at = 0; !as_bytes && at < count; at++) {
        Scalar value = dtype_load(type->dtype, global->data, (size_t)at);
        const char *number = type->dtype == DTYPE_U32 ? py_format(p, "%" PRId64, value.i)
                                                      : py_number(p, type->dtype, value).text;
        text_format(p->out, "%s%s%s", at ? "," : "",
                    count > NUMBERS_PER_LINE && at % NUMBERS_PER_LINE == 0 ? "\n    "
                    : at                                                   ? " "
                                                                           : "",
                    number);
    }
    text_format(p->out, "%s%s, %s)", count > NUMBERS_PER_LINE ? "\n" : "", as_bytes ? ")" : "]", dtype);
    text_format(p->out, "%s%s%s\n", type->rank == 1 ? "" : ".reshape(", type->rank == 1 ? "" : shape,
                type->rank == 1 ? "" : ")");
}

static void check_capacity(PyPrinter *p, const Func *func) {
    int64_t bytes = 0;
    for (int i = 0; i < func->operands.count; i++) {
        const Type *type = func->body->arguments.items[i]->type;
        if (type_is_static(type) && type->space == SPACE_HBM)
            bytes = saturating_add(bytes, saturating_multiply(type_count(type), dtype_bits(type->dtype)) / 8);
    }
    if (func->kind == FUNC_KERNEL)
        bytes /= ir_devices_of(ir_kernel_grid(func)).count;
    if ((double)bytes > p->chip->hbm_bytes)
        py_refuse(p, func->span,
                  py_format(p, "the operands of '%s' take %" PRId64 " bytes, and a %s has %.3g GB of HBM",
                            func->name, bytes, p->chip->name, p->chip->hbm_bytes / 1e9),
                  "call it on a part of them at a time");
}

// A function's name is taken only where it is called, so that an operand may have the same one.
static void name_everything(PyPrinter *p) {
    const Module *module = p->module;
    py_reserve_names(p);
    for (int i = 0; i < module->globals.count; i++)
        map_put(p->arena, &p->module_names, module->globals.items[i],
                py_name(p, py_format(p, "_%s", module->globals.items[i]->name)));
    int scope = p->scope.count;
    for (int is_entry = 1; is_entry >= 0; is_entry--)
        for (int i = 0; i < module->funcs.count; i++)
            if (module->funcs.items[i]->is_entry == is_entry)
                map_put(p->arena, &p->module_names, module->funcs.items[i],
                        py_name(p, py_format(p, "%s%s", is_entry ? "" : "_", module->funcs.items[i]->name)));
    py_leave_scope(p, scope);
}

static void note_constants(const Module *module, Arena *arena, Map *used) {
    for (int i = 0; i < module->funcs.count; i++)
        for (int j = 0; j < module->funcs.items[i]->operands.count; j++)
            if (module->funcs.items[i]->operands.items[j].global)
                map_put(arena, used, module->funcs.items[i]->operands.items[j].global, module);
}

bool pallas_print(Module *module, const TpuOptions *options, Text *out) {
    Arena *arena = module->context->arena;
    PyPrinter printer = {.arena = arena,
                         .module = module,
                         .options = options,
                         .chip = chip_find(options->chip),
                         .only_warns = !out,
                         .out = out ? out : &(Text){.arena = arena}};
    PyPrinter *p = &printer;
    name_everything(p);
    py_find_kept(p);
    text_format(
        p->out,
        "\"\"\"Pallas kernels for a TPU %s, exported by tilec.\"\"\"\n\n"
        "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
        "from jax.experimental import pallas as pl\nfrom jax.experimental.pallas import tpu as pltpu\n",
        p->chip->name);
    Map used = {0};
    note_constants(module, arena, &used);
    for (int i = 0; out && i < module->globals.count; i++) {
        if (!map_get(&used, module->globals.items[i]))
            continue;
        text_add(out, "\n");
        print_global(p, module->globals.items[i]);
    }
    for (int i = 0; i < module->funcs.count; i++) {
        text_add(p->out, "\n\n");
        py_function(p, module->funcs.items[i]);
        if (module->funcs.items[i]->is_entry)
            check_capacity(p, module->funcs.items[i]);
    }
    for (Helper helper = 0; helper < HELPER_COUNT; helper++)
        if (p->uses_helper[helper])
            text_format(p->out, "\n\n%s", helper_source(helper));
    return !p->has_refused;
}
