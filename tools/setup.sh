#!/bin/sh
# Installs what the machine lacks: Debian's packages, as root or through sudo, and for the tests also Python
# packages, in a virtual environment. Usage: setup.sh BUILD build|wheel|test
set -eu
venv=$1/venv
purpose=$2
tools=$(dirname "$0")

# What the build needs comes first in the list.
end='$'
[ "$purpose" = test ] || end='/^# For /'
wanted=$(sed -n "1,${end}p" "$tools/packages.txt" | sed 's/#.*//')
[ "$purpose" != wheel ] || wanted="$wanted python3-pip"
llvm_config=${LLVM_CONFIG:-$("$tools/find-llvm.sh")}
llvm=/usr/lib/llvm-19
[ -z "$llvm_config" ] || llvm=$("$llvm_config" --prefix)
case $llvm in
/usr/lib/llvm-*)
    wanted="$wanted llvm-${llvm##*-}-dev"
    # LLVM's own clang builds the fuzzers and the ThreadSanitizer tests.
    [ "$purpose" != test ] || wanted="$wanted clang-${llvm##*-} libclang-rt-${llvm##*-}-dev"
    ;;
esac

if command -v dpkg-query >/dev/null; then
    set --
    for package in $wanted; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || set -- "$@" "$package"
    done
    if [ $# -gt 0 ]; then
        echo "Installing: $*"
        as_root='env'
        [ "$(id -u)" -eq 0 ] || as_root=sudo
        $as_root apt-get update -qq
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
    fi
else
    echo "This is not Debian: install your system's equivalents of tools/packages.txt, and LLVM 19 or later."
fi

if [ "$purpose" = test ] && ! cmp -s "$tools/requirements.txt" "$venv/requirements.txt"; then
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$tools/requirements.txt"
    cp "$tools/requirements.txt" "$venv/requirements.txt"
fi
