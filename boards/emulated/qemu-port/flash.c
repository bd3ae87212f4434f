// The block device under the filesystem, as stock firmware has it: esp32.Partition or rp2.Flash.
#include "flash.h"

#include <string.h>

#include "counters.h"
#include "extmod/vfs.h"
#include "py/mperrno.h"
#include "py/runtime.h"

#define IS_ESP32 (MICROPY_GC_SPLIT_HEAP_AUTO)

// What a read costs in ESP-IDF, which turns the cache off and stalls any other core. MicroPython
// 1.27 on a full-system emulator takes 5,500 instructions for 128 bytes on an ESP32 and 2,000 on a
// C3, and 7 for each byte of a long read on both. The memcpy below is part of those. The other
// chips were not measured, and take the figures of the one with as many cores.
#if !IS_ESP32
enum { FOR_A_CALL = 0, FOR_A_WORD = 0, BUS_NS_FOR_A_BYTE = 0 };
#elif defined(__riscv) || defined(NO_FPU)
enum { FOR_A_CALL = 1050, FOR_A_WORD = 20, BUS_NS_FOR_A_BYTE = 55 };
#elif defined(QUAD_FLASH) // the S3's firmware has four lines at 80 MHz, and the ESP32's two at 40
enum { FOR_A_CALL = 4700, FOR_A_WORD = 14, BUS_NS_FOR_A_BYTE = 28 };
#else
enum { FOR_A_CALL = 4700, FOR_A_WORD = 14, BUS_NS_FOR_A_BYTE = 110 };
#endif

enum { BLOCK_BYTES = 4096, TYPE_APP = 0, TYPE_DATA = 1 };

byte *flash;
static const mp_obj_base_t device = {&flash_type};

// The arguments are the device, a block, a buffer and, from littlefs, an offset.
static byte *flash_at(size_t count, const mp_obj_t *args, size_t len) {
    size_t at = mp_obj_get_int(args[1]) * BLOCK_BYTES + (count > 3 ? mp_obj_get_int(args[3]) : 0);
    if (at > FLASH_BYTES || len > FLASH_BYTES - at) {
        mp_raise_OSError(MP_EINVAL);
    }
    return flash + at;
}

static mp_obj_t readblocks(size_t count, const mp_obj_t *args) {
    mp_buffer_info_t b;
    mp_get_buffer_raise(args[2], &b, MP_BUFFER_WRITE);
    memcpy(b.buf, flash_at(count, args, b.len), b.len);
    uint32_t instructions = FOR_A_CALL + FOR_A_WORD * (b.len / 4);
    charge(instructions, instructions, BUS_NS_FOR_A_BYTE * b.len, 1);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(readblocks_obj, 3, 4, readblocks);

static mp_obj_t writeblocks(size_t count, const mp_obj_t *args) {
    mp_buffer_info_t b;
    mp_get_buffer_raise(args[2], &b, MP_BUFFER_READ);
    memcpy(flash_at(count, args, b.len), b.buf, b.len);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(writeblocks_obj, 3, 4, writeblocks);

static mp_obj_t ioctl(mp_obj_t self, mp_obj_t op, mp_obj_t arg) {
    switch (mp_obj_get_int(op)) {
        case MP_BLOCKDEV_IOCTL_BLOCK_COUNT:
            return MP_OBJ_NEW_SMALL_INT(FLASH_BYTES / BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_SIZE:
            return MP_OBJ_NEW_SMALL_INT(BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_ERASE:
            memset(flash_at(2, (mp_obj_t[]) {self, arg}, BLOCK_BYTES), 0xff, BLOCK_BYTES);
    }
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_3(ioctl_obj, ioctl);

#if IS_ESP32
// There is one partition: of data, and labelled "vfs".
static mp_obj_t find(size_t count, const mp_obj_t *args, mp_map_t *keywords) {
    static const mp_arg_t allowed[] = {
        {MP_QSTR_type, MP_ARG_INT, {.u_int = TYPE_APP}},
        {MP_QSTR_label, MP_ARG_KW_ONLY | MP_ARG_OBJ, {.u_rom_obj = MP_ROM_QSTR(MP_QSTR_vfs)}},
    };
    mp_arg_val_t given[MP_ARRAY_SIZE(allowed)];
    mp_arg_parse_all(count, args, keywords, MP_ARRAY_SIZE(allowed), allowed, given);
    bool matches = given[0].u_int == TYPE_DATA && !strcmp(mp_obj_str_get_str(given[1].u_obj), "vfs");
    return mp_obj_new_list(matches, (mp_obj_t[]) {MP_OBJ_FROM_PTR(&device)});
}
static MP_DEFINE_CONST_FUN_OBJ_KW(find_function, 0, find);
static MP_DEFINE_CONST_STATICMETHOD_OBJ(find_obj, MP_ROM_PTR(&find_function));
#endif

static const mp_rom_map_elem_t methods_table[] = {
    {MP_ROM_QSTR(MP_QSTR_readblocks), MP_ROM_PTR(&readblocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_writeblocks), MP_ROM_PTR(&writeblocks_obj)},
    {MP_ROM_QSTR(MP_QSTR_ioctl), MP_ROM_PTR(&ioctl_obj)},
    #if IS_ESP32
    {MP_ROM_QSTR(MP_QSTR_find), MP_ROM_PTR(&find_obj)},
    {MP_ROM_QSTR(MP_QSTR_TYPE_DATA), MP_ROM_INT(TYPE_DATA)},
    #endif
};
static MP_DEFINE_CONST_DICT(methods, methods_table);

#if IS_ESP32
MP_DEFINE_CONST_OBJ_TYPE(flash_type, MP_QSTR_Partition, MP_TYPE_FLAG_NONE, locals_dict, &methods);

#define FIND_DEVICE "import esp32 as port\nbdev = port.Partition.find(1, label='vfs')[0]\n"
#define SETTINGS ""
#else
static mp_obj_t make_new(const mp_obj_type_t *type, size_t count, size_t keywords, const mp_obj_t *args) {
    mp_arg_check_num(count, keywords, 0, 0, false);
    return MP_OBJ_FROM_PTR(&device);
}
MP_DEFINE_CONST_OBJ_TYPE(flash_type, MP_QSTR_Flash, MP_TYPE_FLAG_NONE, make_new, make_new, locals_dict, &methods);

static const mp_rom_map_elem_t rp2_table[] = {{MP_ROM_QSTR(MP_QSTR_Flash), MP_ROM_PTR(&flash_type)}};
static MP_DEFINE_CONST_DICT(rp2_globals, rp2_table);
const mp_obj_module_t rp2_module = {{&mp_type_module}, (mp_obj_dict_t *)&rp2_globals};
MP_REGISTER_MODULE(MP_QSTR_rp2, rp2_module);

#define FIND_DEVICE "import rp2 as port\nbdev = port.Flash()\n"
#define SETTINGS ", progsize=256"
#endif

uint32_t get_fattime(void) {
    return 0; // FAT is there for programs to mount, as on stock firmware
}

const char flash_boot[] =
    FIND_DEVICE
    "import sys, vfs\n"
    "try:\n vfs.VfsLfs2(bdev" SETTINGS ")\n"
    "except OSError:\n vfs.VfsLfs2.mkfs(bdev" SETTINGS ")\n"
    "vfs.mount(vfs.VfsLfs2(bdev" SETTINGS "), '/')\n"
    "sys.path.append('/lib')\n"
    "del bdev, port, sys, vfs\n";
