// Goes before the program in an oracle build. Recording only copies bytes, so that it works in a kernel too.
#include <stdio.h>
#define FUZZ_ORACLE

struct FuzzSlot {
    int type;
    char bytes[16];
};
static FuzzSlot fuzz_slots[FUZZ_COUNT];

template <class T> struct FuzzType;

template <class T> void fuzz_record(FuzzSlot* slot, T value) {
    slot->type = FuzzType<T>::number;
    __builtin_memcpy(slot->bytes, &value, sizeof value);
}

#ifndef __SYCL_DEVICE_ONLY__
static void fuzz_print_digits(unsigned __int128 value) {
    if (value >= 10) fuzz_print_digits(value / 10);
    putchar('0' + int(value % 10));
}

template <class T> void fuzz_print_integer(const FuzzSlot& slot) {
    T value;
    __builtin_memcpy(&value, slot.bytes, sizeof value);
    unsigned __int128 bits = (unsigned __int128)value;
    if (value < T()) putchar('-'), bits = -bits;
    fuzz_print_digits(bits);
    printf("\t%zu\t\n", sizeof value);
}

template <class T> void fuzz_print_floating(const FuzzSlot& slot) {
    T value;
    __builtin_memcpy(&value, slot.bytes, sizeof value);
    printf("%.17g\t%zu\t%La\n", (double)value, sizeof value, (long double)value);
}
#endif
