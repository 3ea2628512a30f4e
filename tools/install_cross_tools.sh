#!/bin/sh
# Installs qemu and an aarch64 compiler for the tests of exports, where that needs no password.
# It never fails: without them, those tests are skipped.
packages="qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
[ "$(uname -sm)" = "Linux x86_64" ] || exit 0
command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-gcc >/dev/null && exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq && apt-get install -y -qq --no-install-recommends $packages >/dev/null && exit 0
fi
echo "The aarch64 tests will be skipped. On Debian they need: $packages"
