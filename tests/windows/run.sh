#!/usr/bin/env bash
# Runs the tests on Windows' own Python, under Wine. The arguments go to pytest.
# It needs Linux on x86-64 with wine, x86_64-w64-mingw32-gcc, micromamba and uv. It installs into WINDOWS_DIR, which
# is .venv-windows by default.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PATH:$PWD/.venv/bin
for program in wine x86_64-w64-mingw32-gcc micromamba uv; do
  command -v $program >/dev/null || { echo "$program is not installed. See CONTRIBUTING.md." >&2 && exit 2; }
done
dir=$(realpath -m "${WINDOWS_DIR:-.venv-windows}")
python=$dir/python
export WINEPREFIX=$dir/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d'
export WINEPATH="Z:$python;Z:$python/Lib/site-packages/bin" # The plugin script needs a program from there.
export LC_ALL=C.UTF-8 # Wine reads the names of files in this encoding.
unset PYTHONDONTWRITEBYTECODE # Each test that starts a bridge would compile all of it.

if [ ! -f "$dir/ready" ]; then
  rm -rf "$python"
  micromamba create -qy -p "$python" --platform win-64 -c conda-forge python=3.12
  # Wine 8 lacks a function that Python's _wmi calls, and the one from which Rust takes random bytes.
  rm "$python/DLLs/_wmi.pyd"
  x86_64-w64-mingw32-gcc -shared -o "$python/bcryptprimitives.dll" tests/windows/random.c -ladvapi32
  { wineboot --init && winecfg -v win10; } >/dev/null 2>&1
  touch "$dir/ready"
fi

wanted=$(cat requirements.lock core/pyproject.toml plugins/*/pyproject.toml tests/windows/run.sh <(pwd) | sha256sum)
if [ "$(cat "$dir/ready")" != "$wanted" ]; then
  packages=$python/Lib/site-packages
  install=(uv pip install --quiet --no-deps --no-sources --target "$packages" --python-version 3.12)
  install+=(--python-platform x86_64-pc-windows-msvc)
  "${install[@]}" -r requirements.lock
  "${install[@]}" --reinstall --editable ./core $(printf -- '--editable ./%s ' plugins/*/)
  sed -i 's|^/|Z:/|' "$packages"/*mcp_footbridge*.pth # Wine shows this machine's files as the drive Z.
  cp "$python"/{bcryptprimitives,vcruntime140*}.dll "$packages/bin" # The script sandbox starts without a PATH.
  mkdir -p "$python/Scripts" # uv on Linux writes no launcher for Windows.
  printf '@"%%~dp0..\\python.exe" -m mcp_footbridge %%*\r\n' >"$python/Scripts/mcp-footbridge.cmd"
  echo "$wanted" >"$dir/ready"
fi

# Python under Wine needs pipes as its standard streams. Wine's services would keep them open, so they start first.
wineboot >/dev/null 2>&1
true | wine "$python/python.exe" -m pytest "$@" 2>&1 | cat
