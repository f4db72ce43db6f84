#!/usr/bin/env python3
"""Times the language server: from sending an edit of a file to having its diagnostics."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import IO, Any


def send(stream: IO[bytes], **message: Any) -> None:
    body = json.dumps(message).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    length = int(stream.readline().split()[1])
    stream.readline()
    return json.loads(stream.read(length))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--tilec", default="build/bin/tilec")
    options, flags = parser.parse_known_args()
    text, uri, seconds = options.file.read_text(), options.file.resolve().as_uri(), []
    with subprocess.Popen(
        [options.tilec, "lsp", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdin and server.stdout
        send(server.stdin, id=0, method="initialize")
        receive(server.stdout)
        for edit in range(21):
            start = time.perf_counter()
            params = {"textDocument": {"uri": uri}, "contentChanges": [{"text": f"{text}// {edit}"}]}
            send(server.stdin, method="textDocument/didChange", params=params)
            diagnostics = receive(server.stdout)["params"]["diagnostics"]
            seconds.append(time.perf_counter() - start)
    print(f"median {statistics.median(seconds) * 1e3:.0f} ms, with {len(diagnostics)} diagnostics")


if __name__ == "__main__":
    main()
