"""The examples in the README and in docs/ run, page by page, and the manual's references hold.

A `tile` or `c` block whose first line is `// NAME` is that file; any other must compile. An `sh` block must succeed.
A `console` block must print what it shows, where `...` stands for any text; TILEC_REFRESH=1 rewrites what differs.
"""

import os
import re
import subprocess

import pytest
from harness import BUILD, C_FLAGS, ROOT, SAMPLES, command, tilec

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md"), *SAMPLES.glob("*/README.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Lines that build or install the project, fetch from the network, or run a benchmark against peers.
ELSEWHERE = re.compile(r"^(sudo |make\b|git |cd |pip |python3? |\S*/python |\./llama |\.ci/).*$", re.MULTILINE)
CC = f'cc() {{ command cc -Wall -Wextra -Werror {" ".join(C_FLAGS)} "$@"; }}\n'


def shell(script, folder):
    return subprocess.run(
        ["sh", "-ec", CC + script],
        cwd=folder,
        env=os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )


def run_session(session, folder):
    """The session as it goes today; output that matches keeps its wildcards."""
    result = ""
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        printed = shell(line, folder).stdout
        pattern = ".*".join(map(re.escape, shown.split("...")))
        result += f"$ {line}\n{shown if re.fullmatch(pattern, printed, re.DOTALL) else printed}"
    return result


def run_block(language, text, folder):
    if language == "console":
        return run_session(text, folder)
    name = re.match(r"// (\w+\.\w+)\n", text)
    if name:
        (folder / name[1]).write_text(text)
    elif language == "tile":
        tilec("check", "-", input=text, cwd=folder)
    elif language == "c" and "int main(" in text:
        (folder / "example.c").write_text(text)
        run_block("sh", "cc example.c $(tilec --cflags --libs) -o example; ./example", folder)
    elif language == "sh":
        done = shell(ELSEWHERE.sub("", text), folder)
        assert done.returncode == 0, text + done.stdout
    return text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path):
    (tmp_path / "samples").symlink_to(SAMPLES)
    (tmp_path / "build").symlink_to(BUILD)
    text = page.read_text()
    today = BLOCK.sub(lambda block: f"```{block[1]}\n{run_block(block[1], block[2], tmp_path)}```", text)
    if os.environ.get("TILEC_REFRESH") and today != text:
        page.write_text(text := today)
    assert today == text


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_table_of_codes_is_complete():
    rows = [line.split("|")[2] for line in (ROOT / "docs/diagnostics.md").read_text().split("\n| ")[1:]]
    codes = [line.split()[0] for line in tilec("--explain", "all").stdout.splitlines()]
    assert sorted(re.findall(r"`(.*?)`", "".join(rows))) == sorted(codes)


def test_tilert_3_declares_the_headers_functions():
    synopsis = re.search(r"\.nf\n(.*?)\.fi", (ROOT / "man/tilert.3").read_text(), re.DOTALL)[1]
    header = ROOT / "runtime/include/tilert.h"
    assert set(re.findall(r"tile_\w+", synopsis)) == set(re.findall(r"tile_\w+(?=\()", header.read_text()))
    source = re.sub(r"^\.\w+ ?", "", synopsis, flags=re.MULTILINE)
    command("cc", "-fsyntax-only", "-Werror", f"-I{header.parent}", "-xc", "-", input=source)


def test_tile_5_shows_a_kernel():
    example = re.search(r"\.EX\n(.*?)\.EE", (ROOT / "man/tile.5").read_text(), re.DOTALL)[1]
    assert "[ 1.  4. 16.]" in tilec("run", "-", "x=[1,2,4]", input=example).stdout
