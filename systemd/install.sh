#!/bin/bash
set -euo pipefail
shopt -s nullglob
umask 022

usage="Usage: sudo systemd/install.sh [--wheels DIRECTORY | --check | --uninstall]

Installs or upgrades Endowatch as a service. It is safe to run again.
Inside an offline kit, which \`make kit\` builds, it installs from the kit and needs no network.
  --wheels DIRECTORY  install Endowatch and its libraries from DIRECTORY, with no network
  --check             list the missing prerequisites, and change nothing
  --uninstall         remove everything except the settings, the journal and the recordings"

# shellcheck source=systemd/install_functions.sh
. "$(dirname "$(readlink -f "$0")")/install_functions.sh"
kit=''
if [[ -e $script_directory/system.txt || -e $script_directory/debs ]]; then
    kit=$script_directory
fi
state_directory=/var/lib/endowatch
command_path=/usr/local/bin/endowatch
units=(endowatch.service endowatch-console.service endowatch-gadget.service)
conflicting_units=(serial-getty@ttyGS0 nv-l4t-usb-device-mode nv-l4t-usb-device-mode-runtime)
declare -A destinations=(
    [endowatch.service]=/etc/systemd/system/endowatch.service
    [endowatch-console.service]=/etc/systemd/system/endowatch-console.service
    [endowatch-gadget.service]=/etc/systemd/system/endowatch-gadget.service
    [gadget.sh]=$venv/gadget.sh
    [console.sh]=$venv/console.sh
    [endowatch.sysusers]=/etc/sysusers.d/endowatch.conf
    [70-endowatch.rules]=/etc/udev/rules.d/70-endowatch.rules
)
if [[ -e /etc/nv_tegra_release ]]; then
    destinations[jetson.modprobe]=/etc/modprobe.d/endowatch.conf
    destinations[jetson.modules]=/etc/modules-load.d/endowatch.conf
fi

exit_with_usage_error() {
    echo "install.sh: $1" >&2
    exit 2
}

list_kit_errors() {
    local checksum_output corrupt_file
    if ! checksum_output=$(cd "$kit" && LC_ALL=C sha256sum --check --strict --quiet SHA256SUMS 2>/dev/null); then
        corrupt_file=${checksum_output%%: FAILED*}
        echo "A complete kit: ${corrupt_file:-SHA256SUMS} is corrupt or missing. Copy the kit again."
    elif [[ $(<"$kit/system.txt") != "$(get_system_id)" ]]; then
        echo "A kit for $(get_system_id): this one is for $(<"$kit/system.txt")."
    fi
}

list_missing_prerequisites() {
    local packages
    [[ $(id -u) == 0 ]] || echo "Root privileges: run the installer with sudo."
    systemctl show --property=Version &>/dev/null || echo "A running systemd."
    if [[ -n $kit ]]; then
        list_kit_errors
    elif packages=$(list_missing_packages '') && [[ -n $packages ]]; then
        echo "Packages: sudo apt-get install --no-install-recommends ${packages//$'\n'/ }"
    fi
    if systemctl is-active --quiet display-manager.service 2>/dev/null; then
        echo "A system with no desktop running: sudo systemctl set-default multi-user.target, then reboot."
    fi
    if [[ -n $wheel_directory ]]; then
        local wheels=("$wheel_directory"/endowatch-*.whl)
        ((${#wheels[@]} == 1)) || echo "Exactly one endowatch wheel in $wheel_directory: found ${#wheels[@]}."
    fi
}

check_prerequisites() {
    local missing
    missing=$(list_missing_prerequisites)
    if [[ -n $missing ]]; then
        printf 'Nothing was changed. Missing prerequisites:\n  - %s\n' "${missing//$'\n'/$'\n  - '}" >&2
        exit 1
    fi
    case $(get_system_id) in
        "debian 12 "* | "ubuntu 22.04 "* | "ubuntu 24.04 "*) ;;
        *) echo "This installer is written for Debian 12, Ubuntu 22.04 and 24.04, and JetPack 6." >&2 ;;
    esac
}

install_program() {
    if [[ -n $kit ]]; then install_kit "$kit"; else install_wheels "$wheel_directory"; fi
}

run_first_setup() {
    [[ ! -e $state_directory/box.json ]] || return 0
    [[ -t 0 ]] && $command_path setup ||
        echo "The appliance has no name or passphrase yet. Set them with: sudo endowatch setup"
}

install_appliance() {
    local name venv_existed=false
    [[ ! -e $venv ]] || venv_existed=true
    temp_directory=$(mktemp -d)
    trap 'rm -rf "$temp_directory"' EXIT
    # apt and pip each resolve all dependencies before they install anything.
    if ! install_program; then
        $venv_existed || rm -rf $venv
        echo "Endowatch was not installed. See the error from apt or pip above." >&2
        exit 1
    fi
    ln -sfn $venv/bin/endowatch $command_path
    for name in "${!destinations[@]}"; do
        install -D --mode=644 "$script_directory/$name" "${destinations[$name]}"
    done
    for name in "${conflicting_units[@]}"; do
        install -D --mode=644 "$script_directory/usb-port-override.conf" \
            "/etc/systemd/system/$name.service.d/endowatch.conf"
    done
    systemd-sysusers "${destinations[endowatch.sysusers]}"
    install --directory --owner=endowatch --group=endowatch --mode=700 $state_directory
    run_first_setup
    udevadm control --reload
    udevadm trigger --subsystem-match=usb --subsystem-match=tty
    systemctl enable --quiet "${units[@]}"
    sync # the appliance is normally switched off without a shutdown
    echo "Endowatch is installed, and is starting. Check it with: sudo endowatch doctor"
    [[ ! -v destinations[jetson.modules] ]] || echo "Reboot once, for the Jetson's display driver and its USB port."
    # This must be the last step, because it ends a login on the first console.
    systemctl restart --no-block "${units[@]}"
}

uninstall_appliance() {
    local unit
    [[ $(id -u) == 0 ]] || exit_with_usage_error "--uninstall requires root privileges; run it with sudo"
    for unit in "${units[@]}"; do
        [[ ! -e ${destinations[$unit]} ]] || systemctl disable --quiet --now "$unit"
    done
    rm -f $command_path "${destinations[@]}" /etc/systemd/system/*.service.d/endowatch.conf
    rm -rf $venv /var/cache/endowatch
    systemctl daemon-reload
    udevadm control --reload
    systemctl start --no-block getty@tty1.service
    echo "Endowatch is removed. The state directory $state_directory and the user endowatch are kept."
}

wheel_directory='' action=install
while (($#)); do
    case $1 in
        --wheels)
            [[ -z $kit ]] || exit_with_usage_error "--wheels cannot be used in a kit, which contains its own wheels"
            [[ -d ${2-} ]] || exit_with_usage_error "--wheels requires a directory, got '${2-}'"
            wheel_directory=$(readlink -f "$2")
            shift
            ;;
        --check | --uninstall)
            [[ $action == install ]] || exit_with_usage_error "$action and $1 cannot be used together"
            action=$1
            ;;
        -h | --help) echo "$usage" && exit ;;
        *) exit_with_usage_error "unknown option $1; see --help" ;;
    esac
    shift
done

case $action in
    --uninstall) uninstall_appliance ;;
    --check) check_prerequisites; echo "Nothing is missing." ;;
    install) check_prerequisites; install_appliance ;;
esac
