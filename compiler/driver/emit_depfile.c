// -MD: the files that were read, as rules for make.
#include "driver/emit.h"

// A backslash is special only ahead of a character that one would escape. No backslash escapes "=" or ";", so
// they are hidden from make's parser in a function call.
static void print_path(Text *out, const char *path, bool is_target) {
    for (const char *at = path; *at; at++) {
        char next = at[strspn(at, "\\")];
        if (*at == '=')
            text_add(out, "$(strip =)");
        else if (*at == ';')
            text_add(out, "\\$(strip ;)");
        else if (*at == '$')
            text_add(out, "$$");
        else if (*at == '\n')
            text_add(out, "?");
        else if (next && strchr(is_target ? " \t#:*?[%" : " \t#:*?[|", next))
            text_format(out, "\\%c", *at);
        else
            text_append(out, at, 1);
    }
}

static void print_prerequisites(Text *out, const Strings *files) {
    text_add(out, ":");
    for (int i = 0; i < files->count; i++) {
        text_add(out, i ? " \\\n  " : " ");
        print_path(out, files->items[i], false);
    }
    text_add(out, "\n");
}

void emit_depfile(Text *out, const Compilation *compilation, const Strings *targets) {
    const Options *options = compilation->options;
    Context *context = compilation->context;
    Strings files = {0};
    Map seen = {0};
    if (strcmp(options->path, "-") != 0)
        VEC_PUSH(out->arena, &files, options->path);
    int sources = files.count;
    map_put(out->arena, &seen, context_name(context, options->source->path), context);
    for (int i = 0; i < context->dependencies.count; i++) {
        const char *path = context_name(context, context->dependencies.items[i]);
        if (!map_get(&seen, path))
            VEC_PUSH(out->arena, &files, path);
        map_put(out->arena, &seen, path, context);
    }
    for (int i = 0; i < options->depfile_targets.count; i++)
        text_format(out, i ? " %s" : "%s", options->depfile_targets.items[i]);
    if (options->depfile_targets.count)
        print_prerequisites(out, &files);
    for (int i = 0; !options->depfile_targets.count && i < targets->count; i++) {
        print_path(out, targets->items[i], true);
        print_prerequisites(out, &files);
    }
    for (int i = sources; options->phony_dependencies && i < files.count; i++) {
        print_path(out, files.items[i], true);
        text_add(out, ":\n");
    }
}
