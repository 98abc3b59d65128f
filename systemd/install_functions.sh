# shellcheck shell=bash disable=SC2154
# Functions that install Endowatch from a checkout, a wheel directory or an offline kit. They do not
# require a running systemd. The caller must create $temp_directory and enable nullglob.

script_directory=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
venv=/opt/endowatch

# Print the distribution, its version and the architecture, such as "debian 12 x86_64".
get_system_id() {
    # shellcheck source=/dev/null
    (. /etc/os-release && echo "$ID ${VERSION_ID-} $(uname -m)")
}

# list_required_packages KIT: KIT may be empty.
list_required_packages() {
    local kit=$1 package_lists=("$script_directory/packages.txt")
    if [[ -n $kit && -e $kit/vendor/packages.txt ]]; then
        package_lists+=("$kit/vendor/packages.txt")
    fi
    sed 's/#.*//' "${package_lists[@]}" | LC_ALL=C grep -o '[[:alnum:]][[:graph:]]*'
}

# list_missing_packages KIT: KIT may be empty.
list_missing_packages() {
    list_required_packages "$1" | grep -vxFf <(
        dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'
    ) || true
}

# install_packages KIT: apt uses KIT as its only source. The system's source lists are not modified.
install_packages() {
    local kit=$1 packages
    mapfile -t packages < <(list_missing_packages "$kit")
    packages+=("$kit"/vendor/*.deb)
    ((${#packages[@]})) || return 0
    mkdir -p "$temp_directory"/{lists,archives}/partial
    ln -s "$kit/debs" "$temp_directory/debs" # a USB drive's mount point may contain spaces
    echo "deb [trusted=yes] file:$temp_directory/debs ./" >"$temp_directory/kit.list"
    local apt=(apt-get -q --yes -o "Dir::Etc::SourceList=$temp_directory/kit.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::lists=$temp_directory/lists" -o "Dir::Cache=$temp_directory" -o APT::Sandbox::User=root)
    "${apt[@]}" -q update &&
        DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --no-install-recommends --no-remove "${packages[@]}"
}

# build_wheel PYTHON CHECKOUT OUTPUT_DIRECTORY
build_wheel() {
    local python=$1 checkout=$2 output_directory=$3
    local pip=("$python" -s -m pip --disable-pip-version-check --no-cache-dir --quiet)
    # Ubuntu 22.04's pip does not isolate a build from the system's old libraries. Building from a
    # copy keeps files owned by root out of the checkout.
    "${pip[@]}" install 'pip>=23' &&
        mkdir "$temp_directory/source" &&
        cp -R "$checkout"/{appliance,models,pyproject.toml,README.md,LICENSE} "$temp_directory/source" &&
        "${pip[@]}" wheel --no-deps --wheel-dir "$output_directory" "$temp_directory/source"
}

# install_wheels WHEEL_DIRECTORY [VENDOR_WHEEL]...
# If WHEEL_DIRECTORY is empty, Endowatch is built from the checkout and its libraries are downloaded.
install_wheels() {
    local wheel_directory=$1 vendor_wheels=("${@:2}")
    # GStreamer's bindings and pip come from the distribution.
    /usr/bin/python3 -m venv --without-pip --system-site-packages $venv || return
    local pip=("$venv/bin/python" -s -m pip --disable-pip-version-check --no-cache-dir --quiet)
    local index_options=(--no-index --find-links "$wheel_directory")
    if [[ -z $wheel_directory ]]; then
        index_options=()
        build_wheel $venv/bin/python "$script_directory/.." "$temp_directory" || return
    fi
    local endowatch_wheels=("${wheel_directory:-$temp_directory}"/endowatch-*.whl)
    $venv/bin/python -s "$script_directory/requirements.py" "${endowatch_wheels[0]}" "${vendor_wheels[@]}" \
        >"$temp_directory/requirements.txt" || return
    # Without the eager strategy, pip could keep system libraries built for NumPy 1 beside NumPy 2.
    "${pip[@]}" install "${index_options[@]}" --upgrade --upgrade-strategy eager \
        -r "$temp_directory/requirements.txt" "${vendor_wheels[@]}" || return
    # Both ONNX Runtime builds use one directory, so the GPU build is reinstalled after the CPU
    # build is removed.
    local cpu_build=("$venv"/lib/*/site-packages/onnxruntime-*.dist-info)
    if [[ ${vendor_wheels[*]} == *onnxruntime_gpu-* ]] && ((${#cpu_build[@]})); then
        "${pip[@]}" uninstall --yes onnxruntime || return
    fi
    "${pip[@]}" install --no-index --no-deps --force-reinstall "${endowatch_wheels[0]}" "${vendor_wheels[@]}"
}

# install_kit KIT
install_kit() {
    install_packages "$1" && install_wheels "$1/wheels" "$1"/vendor/*.whl
}
