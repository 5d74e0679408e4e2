// Ends in a double free, which aborts while the allocator's lock is held.
#include <cassert>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

struct Tagged { virtual ~Tagged() = default; long tag = 1; };
struct Failure : Tagged, virtual std::runtime_error { Failure() : std::runtime_error("two bases\x1b[2J") {} };

int lookUp(int key) { throw std::out_of_range("no key " + std::to_string(key)); }
int fail() { throw Failure(); }
int number() { throw 42; }
int promise() noexcept { return lookUp(1); }
int positive(int n) { assert(n > 0); return n; }
std::string repeated(int n) { return std::string(n, 'x'); }
int near(double) { return 1; }
int near(int, int = 0) { return 2; }

int main() {
    std::thread([] {}).join();
    void *block = std::malloc(2000), *guard = std::malloc(2000);
    std::free(block);
    std::free(block);
}
