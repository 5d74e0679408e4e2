// Values of many shapes, with memory that the core lacks.
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bitset>
#include <complex>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <valarray>
#include <variant>
#include <vector>

#define TWICE(x) (2 * (x))

enum class Side : unsigned char { Left = 1, Right = 200 };
enum Sign { Minus = -1, Plus = 1 };
struct Cell { int id; float heat; };
struct Named { int id; };
struct Body : Named {
    std::array<double, 3> at;
    Cell cells[2];
    std::complex<float> phase;
    Side side;
    bool alive;
    std::string name;
    Cell *next;
    std::atomic<int> hits;
};
struct Packet { unsigned kind : 3; int delta : 5; unsigned : 2; bool last : 1; short length; long double wide; };
struct Left { int id, left; };
struct Both : Named, Left { union { int whole; float real; }; };
struct Hider : Named { char id; };
struct Shape { virtual ~Shape() = default; int id = 7; };
struct Circle : Shape { double radius = 1.5; };
struct Shared : virtual Named { int own; };
struct Row : std::vector<short> { using vector::vector; };
struct Awkward { int type = 1, value_ = 2, lambda = 3, &alias = type; static inline int count = 9; };
struct Ring { int value; Ring *next; };
struct Meter { int base; int plus(int n) const; int operator[](int i) const { return base * i; } };
int Meter::plus(int n) const { return base + n; }

template <class T> T sum_to(T n) {
    T sum = 0;
    for (T i = 1; i <= n; ++i) sum += i;
    return sum;
}
long triangle(long n) {
    long sum = 0;
    for (long i = 1; i <= n; ++i) sum += i;
    return sum;
}
std::vector<int> squares(int n) {
    std::vector<int> all;
    for (int i = 0; i < n; ++i) all.push_back(i * i);
    return all;
}

int main() {
    int cube[2][3][4];
    for (int i = 0; i < 24; ++i) cube[i / 12][i / 4 % 3][i % 4] = i;
    std::array<std::array<short, 3>, 2> fixed{{{1, 2, 3}, {4, 5, -6}}};
    std::vector<std::vector<float>> grid{{1, 2, 3}, {4, 5, 6}}, ragged{{1, 2}, {3, 4}, {5}}, hollow(2), none;
    std::vector<double> ramp(100000), empty;
    for (int i = 0; i < 100000; ++i) ramp[i] = i * 0.5;
    std::vector<std::array<float, 3>> points(5000);
    for (int i = 0; i < 15000; ++i) points[i / 3][i % 3] = i;
    std::vector<bool> flags(70);
    for (int i = 0; i < 70; i += 3) flags[i] = true;
    std::bitset<70> bits(0b1101);
    std::deque<long> queue;
    for (int i = 0; i < 3000; ++i) queue.push_back(i), queue.push_front(-1 - i);
    std::valarray<unsigned> wave{1, 2, 4000000000};
    std::span<const double> window(ramp.data() + 10, 4);
    std::vector<std::complex<double>> roots{{1, 2}, {3, -4}};
    std::complex<long double> wideRoots[2] = {{1, 2}, {3, 4}};
    _Complex float plain[2] = {{1, 2}, {3, 4}};
    _Float16 halves[3] = {0.5, -2, 65504};
    std::vector<long double> precise{1.5L, 0x1p63L + 1};
    std::vector<Side> sides{Side::Left, Side::Right};
    Sign signs[2] = {Minus, Plus};
    std::vector<std::uint64_t> large{~0ULL, 1};
    __int128 huge[1] = {(__int128)1 << 100};
    Row row{7, 8, 9};

    std::vector<Cell> cells{{1, 0.5f}, {2, 1.5f}, {3, 2.5f}};
    std::vector<Body> bodies(2);
    for (int i = 0; i < 2; ++i) {
        Body &b = bodies[i];
        b.id = i, b.at = {1.0 + i, 2, 3}, b.cells[1] = {5 + i, 0.25f}, b.phase = {1, -1.0f * i}, b.side = Side::Right;
        b.alive = i, b.name = "body", b.next = &cells[i], b.hits = 40 + i;
    }
    Packet packets[2] = {{5, -3, true, 300, 2.5L}, {2, 15, false, -1, -1}};
    Both both[1] = {{{1}, {2, 3}, {0x3f800000}}};
    Hider hider[1] = {{{4}, 5}};
    Shared shared[1] = {};
    Circle circles[2];
    Shape *shape = circles;
    std::vector<std::string> words{"one", "<script>alert(1)</script>"};

    std::map<std::string, Cell> named{{"left", {1, 0.5f}}, {"<b>", {2, 1.5f}}};
    std::map<int, int> many;
    for (int i = 0; i < 3000; ++i) many[i] = -i;
    std::multimap<int, char> repeats{{1, 'a'}, {1, 'b'}};
    std::list<int> chain{4, 5, 6};
    std::string text("caf\xc3\xa9\0\xff", 7);
    std::u32string wideText = U"é\U0001F600";
    const char *greeting = "hi\x1b[31m";
    char label[8] = "abc";
    std::optional<int> some = 0, nothing;
    std::variant<int, double> choice = 2.5;
    std::tuple<int, std::string> couple{7, "seven"};
    std::pair<int, float> pair{1, 0.5f};
    auto owner = std::make_unique<Cell>(Cell{9, 4.5f});
    std::atomic<int> counter{41};
    Awkward awkward;
    Ring ring{1, &ring};
    Meter meter{10};
    Cell *null = nullptr;
    int most = 2147483647, n = 3, *cursor = &cube[0][1][0];
    long double wide = precise[1];

    // Of five pages, the second is not dumped and the fourth is not mapped.
    auto *pages = (int *)mmap(nullptr, 5 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 5 * 1024; ++i) pages[i] = i + 1;
    madvise(pages + 1024, 4096, MADV_DONTDUMP);
    munmap(pages + 3 * 1024, 4096);
    std::span<int> garbage(pages + 4 * 1024, 1UL << 40);
    union { unsigned char bytes[3] = {1, 7, 0}; bool truths[3]; } unset;
    triangle(meter.plus(squares(1)[0]) + meter[1] + Awkward::count);
    __builtin_trap();
}
