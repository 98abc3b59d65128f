#!/bin/bash
set -euo pipefail
shopt -s nullglob
umask 022

usage="Usage: tools/kit.sh DIRECTORY

Builds an offline kit: everything that an appliance with no network needs to install Endowatch.
The kit is for this computer's distribution and architecture, and uses its package sources.
Run it again after adding files to DIRECTORY/vendor, which is preserved."

project_directory=$(dirname "$(dirname "$(readlink -f "$0")")")
# shellcheck source=systemd/install_functions.sh
. "$project_directory/systemd/install_functions.sh"

exit_with_usage_error() {
    echo "kit.sh: $1" >&2
    exit 2
}

download_packages() {
    mkdir -p "$temp_directory/lists/partial" "$kit/debs/partial"
    touch "$temp_directory/status"
    # With an empty dpkg status file, apt downloads every dependency, including installed ones.
    local apt=(env LC_ALL=C apt-get -q --yes -o "Dir::State::status=$temp_directory/status"
        -o "Dir::State::lists=$temp_directory/lists" -o "Dir::Cache=$temp_directory"
        -o "Dir::Cache::archives=$kit/debs" -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
    local packages
    mapfile -t packages < <(list_required_packages "$kit")
    "${apt[@]}" -q update
    "${apt[@]}" -q autoclean
    "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" "$kit"/vendor/*.deb |
        sed -n '/unmet dependencies/,$p'
    rm -r "$kit/debs/partial"
    (cd "$kit/debs" && apt-ftparchive packages . >Packages)
}

collect_wheels() {
    local python=$temp_directory/venv/bin/python
    /usr/bin/python3 -m venv "$temp_directory/venv"
    rm -rf "$kit/wheels"
    build_wheel "$python" "$project_directory" "$kit/wheels"
    "$python" "$project_directory/systemd/requirements.py" "$kit"/wheels/*.whl "$kit"/vendor/*.whl \
        >"$temp_directory/requirements.txt"
    "$python" -m pip --disable-pip-version-check --quiet wheel --prefer-binary \
        --wheel-dir "$kit/wheels" -r "$temp_directory/requirements.txt" "$kit"/vendor/*.whl
    local vendor_wheel
    for vendor_wheel in "$kit"/vendor/*.whl; do rm "$kit/wheels/${vendor_wheel##*/}"; done
}

[[ $# == 1 && $1 != -* ]] || { echo "$usage" >&2 && exit 2; }
kit=$(readlink -m "$1")
existing_files=("$kit"/*)
[[ -e $kit/system.txt || ${existing_files[*]} == "" || ${existing_files[*]} == "$kit/vendor" ]] ||
    exit_with_usage_error "$1 is neither empty nor a kit"
command -v apt-ftparchive >/dev/null && /usr/bin/python3 -c "import ensurepip" 2>/dev/null ||
    exit_with_usage_error "requires Debian or Ubuntu, and: sudo apt-get install apt-utils python3-venv"
[[ ! -e $kit/system.txt || $(<"$kit/system.txt") == "$(get_system_id)" ]] ||
    exit_with_usage_error "$1 is a kit for $(<"$kit/system.txt"), but this system is $(get_system_id)"

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
mkdir -p "$kit/vendor"
rm -f "$kit/SHA256SUMS" # written last, so that the installer rejects a kit whose build was interrupted
get_system_id >"$kit/system.txt"
find "$project_directory/systemd" -maxdepth 1 -type f -exec cp -t "$kit" {} +
cat >"$kit/vendor/README.txt" <<'END'
Vendor files, which the installer installs with Endowatch:
  *.deb          such as Blackmagic's desktopvideo
  *.whl          such as a Jetson's onnxruntime_gpu
  packages.txt   names of additional distribution packages, such as linux-headers-amd64
After adding a file, run `make kit` again to download its dependencies.
END
download_packages
collect_wheels
(cd "$kit" && find . -type f -print0 | sort -z | xargs -0 sha256sum) >"$temp_directory/checksums"
mv "$temp_directory/checksums" "$kit/SHA256SUMS"
echo "$1 is a kit for $(get_system_id), of $(du -sm "$kit" | cut -f1) MB. On the appliance, run: sudo bash $(printf %q "${kit##*/}")/install.sh"
