// A crash for each argument.
#include <cassert>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <thread>
#include <unistd.h>
#include <vector>

#define NOINLINE [[gnu::noinline]]
#define FLUX(cell, k) ((cell)->flux[k])

struct Cell {
    int id;
    double *flux;
    Cell *next;
    NOINLINE int name() const { return id; }
};
struct Grid {
    float *data;
    int columns;
    float &operator()(int row, int column) { return data[row * columns + column]; }
};
struct Shape {
    virtual int sides() const { return 3; }
    virtual ~Shape() {}
};
struct Failure : std::exception {
    const char *what() const noexcept override { return "the mesh is open"; }
};

double flux[2];
Cell last{0, nullptr, nullptr}, first{3, flux, &last};
std::vector<int> halo(10);
volatile long sink;
int tickets;

NOINLINE int ticket() { return ++tickets; }
NOINLINE double total(Cell *cell, int k) { return cell->flux[0] + cell->next->flux[k]; }
NOINLINE int share(Cell *cell, int items) { return items / cell->id; }
NOINLINE int guarded(Cell *spare, Cell *none) { return (spare && spare->id) + none->id; }
NOINLINE int both(Cell *left, Cell *right) { return left->id + right->id; }
NOINLINE double stepped(double *values, int i) { return ticket() + values[i++]; }
NOINLINE double in_macro(Cell *cell, int k) { return FLUX(cell, k); }
NOINLINE int by_reference(Cell &cell) { return cell.id; }
NOINLINE int smart(std::unique_ptr<Cell> &owner, int extra) {
    return extra + // The statement goes on.
           owner->id;
}
NOINLINE int element(std::vector<int> &cells, long at) { return cells[at]; }
NOINLINE void fill(Grid &grid, int row) { grid(row, 1) = 2; }
NOINLINE int sides(Shape *shape) { return shape->sides() + 1; }
NOINLINE int call(int (*hook)(int), int n) { return hook(n) + 1; }
NOINLINE void scribble(char *text) { text[1] = 'x'; }
NOINLINE long length(const char *name) { return strlen(name) + 1; }
NOINLINE void check(std::vector<int> &cells, Cell &cell) { assert(cell.id > 0 && cells.size() == cell.id + 11u); }
NOINLINE int odd(int n);
NOINLINE int even(int n) { return sink = odd(n + 1); }
NOINLINE int odd(int n) { return sink = even(n + 1); }
NOINLINE void huge() {
    volatile char buffer[4 << 20];
    sink = buffer[sink];
}

void raise_again(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

void on_signal(int number, int flags, void (*handler)(int)) {
    struct sigaction action = {};
    action.sa_handler = handler, action.sa_flags = flags;
    sigaction(number, &action, nullptr);
}

volatile int left = 1;
sigjmp_buf back;
NOINLINE bool usable(const char *name) { if (name) return *name; return false; }
NOINLINE bool consume() { left = left - 1; return false; }
NOINLINE void smash(int size) { char name[16], *volatile at = name; memset(at, 0, size); }
NOINLINE void descend(int depth) { depth ? descend(depth - 1) : (void)huge(); }

int main(int count, char **words) {
    auto is = [&](const char *mode) { return !strcmp(words[1], mode); };
    Cell *volatile none = nullptr;
    if (count > 2) {
        for (int number : {SIGSEGV, SIGFPE, SIGABRT}) {
            if (!strcmp(words[2], "at-once")) on_signal(number, SA_NODEFER, raise_again);
            if (!strcmp(words[2], "on-return")) on_signal(number, 0, raise_again);
        }
        if (!strcmp(words[2], "abort")) on_signal(SIGSEGV, 0, [](int) { abort(); });
        count = 2;
    }
    if (is("null")) sink = total(&first, count + 100);
    if (is("divide")) sink = share(&last, count);
    if (is("guarded")) sink = guarded(none, none);
    if (is("both")) sink = both(none, none);
    if (is("stepped")) sink = stepped(last.flux, count);
    if (is("macro")) sink = in_macro(&last, count);
    if (is("reference")) sink = by_reference(*none);
    if (is("this")) sink = none->name();
    if (is("smart")) { std::unique_ptr<Cell> owner; sink = smart(owner, count); }
    if (is("index")) sink = element(halo, (long)count << 36);
    if (is("accessor")) { Grid grid{(float *)none, 4}; fill(grid, count); }
    if (is("copy")) { struct Two { Cell cell; std::vector<int> more; } two = *(Two *)none; sink = two.more.size(); }
    if (is("wild")) { none = (Cell *)0x4141414141414141; sink = total(none, 0); }
    if (is("freed")) { Shape *volatile shape = new Shape; delete shape; sink = sides(shape); }
    if (is("call")) sink = call((int (*)(int))none, count);
    if (is("constant")) { char *volatile text = (char *)"fixed"; scribble(text); }
    if (is("library")) sink = length((char *)none);
    if (is("assert")) check(halo, first);
    if (is("beyond")) sink = halo.at(count + 40);
    if (is("throw")) throw std::runtime_error("mesh is not closed");
    if (is("own")) throw Failure();
    if (is("number")) throw count + 5;
    if (is("handled")) try { throw 1; } catch (int) { abort(); }
    if (is("twice")) { void *volatile block = malloc(64); free(block); free(block); }
    if (is("beside")) { const char *volatile name = nullptr, *volatile spare = nullptr; sink = usable(name) ? strlen(name) : strtol(spare, 0, 10); }
    if (is("undone")) assert(left > 0 && consume());
    if (is("overrun")) { char *volatile a = (char *)malloc(24), *volatile b = (char *)malloc(24); memset(a, 0, b - a); free(b); }
    if (is("smashed")) smash(200 + count);
    if (is("shallow")) descend(12);
    if (is("survived")) { signal(SIGABRT, [](int) { siglongjmp(back, 1); }); if (!sigsetjmp(back, 1)) assert(count == 99); signal(SIGABRT, SIG_DFL); throw 42; }
    if (is("assigned")) { std::thread idle(pause); try { throw 1; } catch (int) { idle = std::thread(); } }
    if (is("recursion")) sink = even(0);
    if (is("frame")) huge();
    if (is("trap")) __builtin_trap();
    if (is("raise")) raise(SIGSEGV);
}
