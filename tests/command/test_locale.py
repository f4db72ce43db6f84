"""Numbers are read and written with a point, also where the user's locale has a decimal comma."""

import os

import pytest
from harness import TARGETS, command, compile_c, tilec

SOURCE = """
param HALF = 0.5;
kernel show(in x: f32[2], out o: f32[2]) { o = x * HALF + 1.25e-1; print(o, o[0]); }
"""
SHOWN = "[0.875 1.375] 0.875\n"

APPLICATION = """
#include "show.h"
#include <locale.h>
#include <stdio.h>
#include <tilert.h>

int main(int count, char **words) {
    float x[] = {1.5F, 2.5F}, o[2];
    TileObject *object = NULL;
    if (count != 2 || !setlocale(LC_ALL, "") || tile_object_load(words[1], &object) || show(x, o))
        return 1;
    int status = tile_entry_call(tile_object_find(object, NULL), NULL, (void *[]){x, o}, NULL, NULL);
    tile_object_free(object);
    printf("%.3f\\n", o[0]);
    return status;
}
"""

pytestmark = pytest.mark.xdist_group("locale")


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command("localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE")
    environment = {**os.environ, "LOCPATH": str(folder), "LC_ALL": "de_DE"}
    assert command("locale", "decimal_point", env=environment).stdout == ",\n"
    return environment


@pytest.mark.parametrize("target", TARGETS)
def test_command_line(target, german):
    done = tilec("run", "-", f"--target={target}", "-DHALF=0.25", "x=[3.0, 5.0]", input=SOURCE, env=german)
    assert done.stdout == SHOWN + "[0.875 1.375]\n"


def test_ir_text(german):
    text = tilec("-", "--emit=ir", input=SOURCE, env=german).stdout
    assert "0.125" in text and text == tilec("-", "--emit=ir", input=SOURCE).stdout


def test_inside_an_application_that_sets_the_locale(german, tmp_path):
    tilec("-", "-o", "show.o", "--header", "show.h", input=SOURCE, cwd=tmp_path)
    tilec("-", "--target=tpu-sim", "-o", "show.tso", input=SOURCE, cwd=tmp_path)
    (tmp_path / "main.c").write_text(APPLICATION)
    program = compile_c(tmp_path / "main", tmp_path / "main.c", tmp_path / "show.o")
    assert command(program, tmp_path / "show.tso", env=german).stdout == 2 * SHOWN + "0,875\n"
