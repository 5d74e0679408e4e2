// Functions that take and give values in each of AAPCS64's ways. It has no headers, which are slow under emulation.
extern "C" {
void* calloc(unsigned long, unsigned long);
void* realloc(void*, unsigned long);
int posix_memalign(void**, unsigned long, unsigned long);
int snprintf(char*, unsigned long, const char*, ...);
long write(int, const void*, unsigned long);
long gettid();
int fesetround(int);
}

struct Three { float x, y, z; };
struct Four { double a, b, c, d; };
struct Five { float v[5]; };
struct Mixed { int n; float f; char c; };
struct Quads { long double a, b; };
struct Empty {};
struct alignas(16) Aligned { float x, y, z, w; };
typedef int Lanes __attribute__((vector_size(16)));
struct Built { int twice; Built(int n) : twice(2 * n) {} ~Built() {} };
struct Named { virtual int id() const { return 1; } };
struct Sized { int size = 3; virtual int area() const { return size * size; } int plain() const { return size; } };
struct Tile : Named, Sized {};
template <class T> struct Box { T held; T scaled(T by) const { return held * by; } };

Three turned(Three t) { return {t.y, t.z, t.x}; }
Four reversed(Four f) { return {f.d, f.c, f.b, f.a}; }
float spoiled(Five five) { return five.v[4] += five.v[0]; }
Five filled(int first, float value) { return {{(float)first, 0, 0, 0, value}}; }
Mixed moved(Empty, Mixed m) { return {m.n + 1, m.f + 1, char(m.c + 1)}; }
Quads swapped(Quads q) { return {q.b, q.a}; }
float last(Aligned a) { return a.w; }
long wide(int n, __int128 w, int after) { return n * 100 + long(w >> 64) * 10 + after; }
long late(int, int, int, int, int, int, int, __int128 w, int after) { return long(w >> 64) * 10 + after; }
double crowded(Four a, Three b, Three c, float after) { return a.d * 1000 + b.z * 100 + c.z * 10 + after; }
Lanes doubled(Lanes l) { return l + l; }
int eighth(int, int, int, int, int, int, int, int h) { return h; }
Built built(int n) { return n; }
double divided(double a, double b) { return a / b; }
int grown(int* old) { int* p = (int*)realloc(old, 1 << 20); p = (int*)realloc(p, 8); return p[1]; }
int zeroed() { void* p; posix_memalign(&p, 256, 8); return (long)p % 256 + ((int*)calloc(9, 4))[8]; }
int printed(double x) { char text[32]; return snprintf(text, 32, "%.3f %d", x, 12); }
int caught(int n) { try { throw n; } catch (int thrown) { return thrown + 1; } }
int thrower() { throw 5; }
int trapped() { __builtin_trap(); }
int loud() { return write(1, "hello", 5); }
long clock_now() { long t; asm volatile("mrs %0, cntvct_el0" : "=r"(t)); return t; }
int bump(int* p) { return ++*p; }
// The loads fault on new pages, while the upper lanes of z0 are in use.
long across(const char* p) {
    long sum;
    asm volatile("ptrue p0.d; mov z0.d, #1; ldrb wzr, [%1]; uaddv d0, p0, z0.d; fmov %0, d0" : "=r"(sum) : "r"(p) : "p0", "v0");
    return sum;
}
// The system call is imitated while x7 is in use.
long kept() {
    register long seventh asm("x7") = 77, number asm("x8") = 178, result asm("x0");
    asm volatile("svc #0" : "=r"(result), "+r"(seventh) : "r"(number));
    return seventh;
}

thread_local int turns = 7;
static int hidden = 11;
char far[1 << 20];

int main() {
    Three three{1, 2, 3};
    Four four{1, 2, 3, 4};
    Five five{{1, 2, 3, 4, 5}};
    Mixed mixed{1, 2, 'a'};
    Quads quads{1.5, 2.5};
    Aligned aligned{1, 2, 3, 4};
    Empty empty;
    Lanes lanes{1, 2, 3, 4};
    __int128 big = (__int128)5 << 64;
    Tile tile;
    int (Tile::*first)() const = &Named::id, (Tile::*area)() const = &Sized::area, (Tile::*plain)() const = &Sized::plain;
    Box<int> box{6};
    int* heap = (int*)calloc(2, 4);
    int* tagged = (int*)((long)heap | 0x5aL << 56);
    heap[1] = 9, far[999999] = 1, hidden++, turns++;
    int zero = 0;
    return *(volatile int*)nullptr;
}
