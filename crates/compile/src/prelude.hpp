// Comes before the program's own source. It includes nothing, and declares only reserved names.
#ifndef __OFFSIGHT_CODE
#define __OFFSIGHT_CODE
#endif
extern "C" __OFFSIGHT_EXTERNAL __attribute__((noreturn)) void __offsight_leave(const volatile void *);

template <class T> struct __offsight_object { typedef T type; };
template <class T> struct __offsight_object<T &> { typedef T type; };
template <class T> struct __offsight_object<T &&> { typedef T type; };

// The thunk ends here, in mid-expression, so the result may refer to temporaries: none is destroyed.
// This instance's debug info gives the types of the result and of the inputs.
template <class T, class... Inputs> __OFFSIGHT_CODE void __offsight_yield(T &&result, Inputs *...) {
    __offsight_leave((const volatile void *)__builtin_addressof(result));
}

// For results that no reference binds to: void, bit-fields and packed members.
struct __offsight_void {};
template <class T> struct __offsight_copy {
    template <class F> __OFFSIGHT_CODE static T of(F compute) { return compute(); }
};
template <> struct __offsight_copy<void> {
    template <class F> __OFFSIGHT_CODE static __offsight_void of(F compute) { return compute(), __offsight_void(); }
};
template <class F>
__OFFSIGHT_CODE auto __offsight_value(F compute) -> decltype(__offsight_copy<decltype(compute())>::of(compute)) {
    return __offsight_copy<decltype(compute())>::of(compute);
}

// With a local class, it makes an expression in a template wait for the instance.
template <class> struct __offsight_late { typedef void type; };

// Instantiates a type, for its debug info.
template <class T> __OFFSIGHT_CODE T &__offsight_complete() { return *reinterpret_cast<T *>(sizeof(T)); }

// The thunk's lambda takes one, so that its mangled name is unlike those of the program's lambdas.
struct __offsight_tag {};

// Calls the thunk's lambda. A closure that captures only `this` is that one pointer.
// The local class that uses it names no local's type, since in a generic lambda g++ loses those that were deduced.
struct __offsight_input {
    void *address;
    template <class T> __OFFSIGHT_CODE operator T *() const { return (T *)address; }
};
template <class F> struct __offsight_caller {
    template <class... Inputs> __OFFSIGHT_CODE static void __offsight_call(void *object, Inputs... inputs) {
        (*(F *)(void *)&object)(__offsight_tag(), __offsight_input{inputs}...);
    }
};

template <int Index, class... Types> struct __offsight_nth { typedef char type; };
template <class First, class... Rest> struct __offsight_nth<0, First, Rest...> { typedef First type; };
template <int Index, class First, class... Rest>
struct __offsight_nth<Index, First, Rest...> : __offsight_nth<Index - 1, Rest...> {};

// Tells the instances of a template apart by their names. Halving keeps the recursion shallow.
template <unsigned long long> struct __offsight_number {};
constexpr unsigned long long __offsight_hash(const char *text, unsigned long length) {
    return length == 1 ? (unsigned char)text[0] + 1ull
                       : (__offsight_hash(text, length / 2) * 0x100000001b3ull ^ length) * 0x9e3779b97f4a7c15ull +
                             __offsight_hash(text + length / 2, length - length / 2);
}
