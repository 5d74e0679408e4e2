// Goes before the second build's unit. It has no system header, and none of the program's names.
extern "C" int printf(const char *, ...);
extern "C" [[noreturn]] void exit(int);

#define ORACLE(Type, format, Wide) \
    inline void oracle_print(int index, Type value) { printf("%d\t" #Type "\t" format "\n", index, (Wide)value); }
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

template <class Type> void oracle_print(int, Type) = delete;
template <class Type> requires(__is_enum(Type)) void oracle_print(int index, Type value) {
    printf("%d\tenum\t%lld\n", index, (long long)value);
}
