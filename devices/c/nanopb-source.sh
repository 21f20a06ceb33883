#!/bin/sh
# Prints the directory of the sources of Debian's installed nanopb, for NANOPB_DIR. The first run fetches them.
set -eu
version=$(dpkg-query -W -f '${source:Version}' nanopb)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/motelet
target=$cache/nanopb-$version

if [ ! -d "$target" ]; then
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/fetching.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  mkdir -p lists/partial parts source
  . /etc/os-release
  mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' | sed -n "s/^$VERSION_CODENAME //p" | head -n 1)
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  echo "deb-src [signed-by=$keyring] $mirror $VERSION_CODENAME main" >sources.list
  # Lists of its own: this needs no root, and leaves the system's as they are.
  set -- -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts" \
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
  apt-get "$@" update >&2
  apt-get "$@" source --download-only "nanopb=$version" >&2
  tar -xf nanopb_*.orig.tar.* -C source --strip-components=1
  # Another run may have got there first.
  mv -T source "$target" || [ -d "$target" ]
fi
echo "$target"
