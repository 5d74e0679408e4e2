// Goes before the second build's unit. It has no system header, and none of the program's names.
extern "C" int printf(const char *, ...);
extern "C" [[noreturn]] void exit(int);

// The tag is a local class. So in a template the overload is chosen late, when clang has promoted bit-fields.
#define ORACLE(Type, format, Wide) \
    template <class Tag> void oracle_print(Tag, int index, Type value) { \
        printf("%d\t" #Type "\t" format "\n", index, (Wide)value); \
    }
ORACLE(bool, "%lld", long long)
ORACLE(char, "%lld", long long)
ORACLE(short, "%lld", long long)
ORACLE(int, "%lld", long long)
ORACLE(long, "%lld", long long)
ORACLE(long long, "%lld", long long)
ORACLE(unsigned short, "%llu", unsigned long long)
ORACLE(unsigned int, "%llu", unsigned long long)
ORACLE(unsigned long, "%llu", unsigned long long)
ORACLE(unsigned long long, "%llu", unsigned long long)
ORACLE(double, "%.17g", double)

template <class Tag, class Type> void oracle_print(Tag, int, Type) = delete;
template <class Tag, class Type> requires(__is_enum(Type)) void oracle_print(Tag, int index, Type value) {
    printf("%d\tenum\t%lld\n", index, (long long)value);
}
