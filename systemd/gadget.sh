#!/bin/sh
# Configure the USB device port as a serial port only, with no network or mass storage function.
set -eu
gadget=/sys/kernel/config/usb_gadget/endowatch

create_gadget() {
    set -- /sys/class/udc/*
    if [ -n "$(cat "$1/function")" ]; then
        echo "Another gadget is bound to ${1##*/}. If it is JetPack's, it is disabled from the next boot."
        return
    fi
    modprobe libcomposite
    mkdir -p $gadget/strings/0x409 $gadget/configs/c.1 $gadget/functions/acm.0
    cd $gadget
    # The USB IDs of Linux's serial gadget, which `ctl` searches for. Windows 10 needs no driver.
    echo 0x0525 >idVendor
    echo 0xa4a7 >idProduct
    echo 0x02 >bDeviceClass
    echo Endowatch >strings/0x409/product
    [ -e configs/c.1/acm.0 ] || ln -s functions/acm.0 configs/c.1/
    echo "${1##*/}" >UDC
}

remove_gadget() {
    [ -d $gadget ] || return 0
    cd $gadget
    rm -f configs/c.1/acm.0
    rmdir configs/c.1 functions/acm.0 strings/0x409 $gadget
}

case ${1-} in
    start) create_gadget ;;
    stop) remove_gadget ;;
    *) echo "Usage: gadget.sh start|stop" >&2 && exit 2 ;;
esac
