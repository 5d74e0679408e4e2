//! An object that is passed or returned by value is another object than the one that it was copied from.

use crate::project::Project;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_copy_has_its_own_class_state_and_storage() {
    let app = "
        #include <memory>
        #include <vector>
        struct Shape { virtual int sides() const { return 0; } };
        struct Square : Shape { int sides() const override { return 4; } };
        inline int sliced(Shape shape) { return shape.sides(); }
        struct Owner {
            std::shared_ptr<int> shared = std::make_shared<int>(1);
            std::vector<int> items;
            std::shared_ptr<int> get() const { return shared; }
            std::vector<int> all() const { return items; }
        };
        struct Counter { int n; int next() { n += 1; return n; } };
        inline int peek(Counter counter) { return counter.next(); }
        typedef const int Fixed;
        inline int pick(int &) { return 1; }
        inline int pick(const int &) { return 2; }
        inline int through(Fixed x) { return pick(x); }
        int main() {
            Square square; Owner owner; Counter counter{0};
            owner.items.reserve(100), owner.items.push_back(7), counter.next();
            STOP(here);
        }";
    let cases = [
        ("sliced(square)", "0"),
        ("peek(counter) + peek(counter)", "4"),
        ("owner.get().use_count() * 10 + owner.all().capacity()", "21"),
        ("owner.all().data() == owner.items.data()", "false"),
        ("owner.all()[0]", "7"),
        ("through(1)", "2"),
    ];
    Project::check(app, &[], &cases);
}
