#!/bin/bash
# Builds the release archive, and prints its path. Unpack it anywhere, such as into ~/.local or /usr/local.
# Usage: dist/archive.sh [PROFILE]
set -euo pipefail
cd "$(dirname "$0")/.."
profile=${1:-release} target=${CARGO_TARGET_DIR:-target}
cargo build --locked --profile "$profile" -p offsight -p offsight-capi
built=$target/${profile/#dev/debug}

name=$("$built/offsight" --version | tr ' ' -)-$(rustc --print host-tuple)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name

# Writes what the command prints to a file of the archive.
generate() {
    mkdir -p "$(dirname "$root/$1")"
    "$built/offsight" "${@:2}" >"$root/$1"
}

install -D -s "$built/offsight" -t "$root/bin"
install -D -s "$built/liboffsight_c.so" -t "$root/lib"
install -D -m 644 capi/include/offsight.h -t "$root/include"
install -D -m 644 README.md LICENSE-APACHE LICENSE-MIT -t "$root/share/doc/offsight"
install -D -m 644 docs/*.md -t "$root/share/doc/offsight/docs"
install -D -m 644 docs/images/* -t "$root/share/doc/offsight/docs/images"
install -D -m 644 docs/dev/*.md -t "$root/share/doc/offsight/docs/dev"
generate share/offsight/offsight_gdb.py plugin gdb
generate share/offsight/offsight_lldb.py plugin lldb
generate share/bash-completion/completions/offsight completions bash
generate share/zsh/site-functions/_offsight completions zsh
generate share/fish/vendor_completions.d/offsight.fish completions fish
generate share/man/man1/offsight.1 manual
for command in $("$built/offsight" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep -vx help); do
    generate "share/man/man1/offsight-$command.1" manual "$command"
done

tar -C "$stage" --owner=0 --group=0 --numeric-owner -czf "$target/$name.tar.gz" "$name"
realpath "$target/$name.tar.gz"
