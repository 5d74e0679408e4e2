use super::{Builder, repeated};
use crate::Kind::{Floating, Integer};
use crate::Program;

fn list(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
}

fn shape(builder: &mut Builder, dimensions: usize, most: usize) -> Vec<usize> {
    (0..dimensions).map(|_| builder.random.within(1..=most)).collect()
}

pub fn host(mut builder: Builder) -> Program {
    values(&mut builder);
    for dimensions in 1..=3 {
        let (name, (range, window)) = (format!("host{dimensions}"), buffer(&mut builder, dimensions));
        builder.declare(&format!("sycl::host_accessor {name}(buffer{dimensions}, {window});"));
        accessor(&mut builder, &name, &range, dimensions, true);
        let shape = format!("@.get_range()[#{dimensions}]\n@.`size;byte_size`()");
        builder.forms(Integer, &format!("buffer{dimensions}"), &shape);
    }
    let locals = builder.take_declarations();
    builder.modelled(format!("#include <sycl/sycl.hpp>\n\nint main() {{\n{locals}    /*STOP*/ return 0;\n}}\n"))
}

pub fn kernel(mut builder: Builder) -> Program {
    let windows = [1, 2, 3].map(|dimensions| buffer(&mut builder, dimensions));
    let buffers = builder.take_declarations();
    for (dimensions, (range, window)) in (1..).zip(&windows) {
        let name = format!("device{dimensions}");
        builder.declare(&format!("sycl::accessor {name}(buffer{dimensions}, handler, {window});"));
        accessor(&mut builder, &name, range, dimensions, true);
    }
    let tile_dimensions = builder.random.within(1..=3);
    let tile = shape(&mut builder, tile_dimensions, 4);
    let of = format!("sycl::local_accessor<int, {tile_dimensions}>");
    builder.declare(&format!("{of} tile(sycl::range<{tile_dimensions}>({}), handler);", list(&tile)));
    accessor(&mut builder, "tile", &tile, 1, false);
    let accessors = builder.take_declarations();

    let dimensions = builder.random.within(1..=3);
    let local = shape(&mut builder, dimensions, 3);
    let global: Vec<usize> = local.iter().map(|extent| extent * builder.random.within(1..=3)).collect();
    let chosen = builder.random.below(global.iter().product());
    work_item(&mut builder, dimensions);
    values(&mut builder);
    builder.declare("for (int i = 0; i < (int)tile.size(); i++) tile.begin()[i] = i * 5 + %i;");
    let (locals, global, local) = (builder.take_declarations(), list(&global), list(&local));
    // Only the chosen work-item touches the tile, so there is no barrier and no race.
    builder.modelled(format!(
        "#include <sycl/sycl.hpp>

int main() {{
    sycl::queue queue(sycl::cpu_selector_v);
    int* sink = sycl::malloc_shared<int>(1, queue);
#ifdef FUZZ_ORACLE
    FuzzSlot* fuzz_slots = sycl::malloc_shared<FuzzSlot>(FUZZ_COUNT, queue);
#endif
{buffers}
    sycl::range<{dimensions}> global({global}), local({local});
    queue.submit([&](sycl::handler& handler) {{
{accessors}
    handler.parallel_for(sycl::nd_range<{dimensions}>(global, local), [=](sycl::nd_item<{dimensions}> work) {{
    if (work.get_global_linear_id() != {chosen}) return;
{locals}
    /*STOP*/ *sink = device1.size() + device2.size() + device3.size();
    }});
    }}).wait();
#ifdef FUZZ_ORACLE
    __builtin_memcpy(::fuzz_slots, fuzz_slots, sizeof ::fuzz_slots);
#endif
}}
"
    ))
}

/// Declares a buffer, and returns a window into it: its range, and its range and offset as arguments.
fn buffer(builder: &mut Builder, dimensions: usize) -> (Vec<usize>, String) {
    let whole = shape(builder, dimensions, 9);
    let range: Vec<usize> = whole.iter().map(|&extent| builder.random.within(1..=extent)).collect();
    let offset: Vec<usize> =
        whole.iter().zip(&range).map(|(all, part)| builder.random.within(0..=all - part)).collect();
    let (n, count) = (dimensions, whole.iter().product::<usize>());
    builder.declare(&format!("int data{n}[{count}]; for (int i = 0; i < {count}; i++) data{n}[i] = i * 7 + %i;"));
    builder.declare(&format!("sycl::buffer<int, {n}> buffer{n}(data{n}, sycl::range<{n}>({}));", list(&whole)));
    let window = format!("sycl::range<{n}>({}), sycl::id<{n}>({})", list(&range), list(&offset));
    (range, window)
}

fn accessor(builder: &mut Builder, name: &str, range: &[usize], weight: usize, has_offset: bool) {
    let (n, size) = (range.len(), range.iter().product::<usize>());
    let chained: String = range.iter().map(|extent| format!("[#{extent}]")).collect();
    let indices = range.iter().map(|extent| format!("#{extent}")).collect::<Vec<_>>().join(", ");
    for _ in 0..weight {
        builder.forms(Integer, name, &format!("@{chained}\n@[sycl::id<{n}>({indices})]"));
    }
    let getters = if has_offset { "`get_range;get_offset`" } else { "get_range" };
    builder.forms(Integer, name, &format!("@.{getters}()[#{n}]\n@.`size;byte_size;empty`()\n@.get_range().size()"));
    let iterators =
        format!("*@.`begin;cbegin`()\n*(@.begin() + #{size})\n@.begin()[#{size}]\n@.end() - @.begin()\n*(@.end() - 1)");
    builder.forms(Integer, name, &iterators);
}

fn work_item(builder: &mut Builder, n: usize) {
    let getters = "`get_global_id;get_local_id;get_global_range;get_local_range;get_group_range`";
    let patterns = format!(
        "@.{getters}(#{n})
         @.{getters}()[#{n}]
         @.get_group(#{n})
         @.`get_global_linear_id;get_local_linear_id;get_group_linear_id`()
         @.get_nd_range().`get_global_range;get_local_range;get_group_range`()[#{n}]
         @.get_group().`get_group_id;get_local_range;get_group_range`(#{n})
         (@.get_global_id() `+;-;*` @.get_local_id())[#{n}]"
    );
    (0..4).for_each(|_| builder.forms(Integer, "work", &patterns));

    // A kernel gets an `item` or an `nd_item` but never both, and `item` has no public constructor.
    let range = shape(builder, n, 9);
    let id: Vec<usize> = range.iter().map(|&extent| builder.random.below(extent)).collect();
    let arguments = format!("sycl::range<{n}>({}), sycl::id<{n}>({})", list(&range), list(&id));
    builder.declare(&format!("auto item = sycl::detail::Builder::createItem<{n}, false>({arguments});"));
    let patterns = format!("@[#{n}]\n@.`get_id;get_range`(#{n})\n@.`get_id;get_range`()[#{n}]\n@.get_linear_id()");
    (0..2).for_each(|_| builder.forms(Integer, "item", &patterns));
}

/// The types that are the same on the host and in a kernel.
fn values(builder: &mut Builder) {
    for n in 1..=3 {
        // No component is zero, so each can divide.
        for of in ["id", "range"] {
            let (first, second) = (list(&shape(builder, n, 40)), list(&shape(builder, n, 9)));
            builder.declare(&format!("sycl::{of}<{n}> {of}{n}({first}), {of}{n}b({second});"));
            let patterns = format!(
                "@[#{n}]
                 @.get(#{n})
                 (@ `+;-;*;/;%;<<;>>;&;|;^;<;>=;&&;||` @b)[#{n}]
                 (@ `+;-;*;/;%;<<;>>;&;|;^;>;<=` `1;2;5;13ul`)[#{n}]
                 (`3;100;64ul` `+;-;*;/;%;&` @).get(#{n})
                 (@ + sycl::{of}<{n}>({}))[#{n}]
                 @ `==;!=` `@;@b`",
                repeated("#9", n)
            );
            builder.forms(Integer, &format!("{of}{n}"), &patterns);
        }
        builder.declare(&format!("sycl::nd_range<{n}> space{n}(range{n} * range{n}b, range{n}b);"));
        let patterns =
            format!("@.`get_global_range;get_local_range;get_group_range`()`[#{n}];.size()`\nrange{n}.size()");
        builder.forms(Integer, &format!("space{n}"), &patterns);
    }
    for (name, of, kind, value) in [("ints", "int", Integer, "%i"), ("reals", "float", Floating, "%ff")] {
        let n = *builder.random.pick(&[2, 3, 4, 8, 16]);
        let elements = repeated(value, n);
        builder.declare(&format!("sycl::vec<{of}, {n}> {name}({elements}), {name}b({elements});"));
        let component = if n <= 4 { ["x", "y", "z", "w"][..n].join(";") } else { "s0;s3;s7".into() };
        let lane = format!("`{}`", (0..n).map(|lane| lane.to_string()).collect::<Vec<_>>().join(";"));
        let patterns = format!(
            "@[#{n}]
             @.`{component}`()
             (@ `+;-;*` `@b;{of}(3)`)[#{n}]
             (-@)[#{n}]
             ({of})@.swizzle<{lane}, {lane}>()[#2]
             ({of})@.swizzle<{lane}, {lane}, {lane}>().`x;y;z`()
             ({of})@.`lo;hi;even;odd`()`{}`",
            if n == 2 { "" } else { "[0]" }
        );
        (0..2).for_each(|_| builder.forms(kind, name, &patterns));
        builder.forms(Integer, name, &format!("@.`size;byte_size`()\n(@ `<;==;>=` @b)[#{n}]"));

        let n = builder.random.within(2..=7);
        let elements = repeated(value, n);
        builder.declare(&format!("sycl::marray<{of}, {n}> many_{name}({elements}), many_{name}b({elements});"));
        let patterns = format!("@[#{n}]\n(@ `+;-;*` `@b;{of}(2)`)[#{n}]\n*(@.begin() + #{n})");
        builder.forms(kind, &format!("many_{name}"), &patterns);
        builder.forms(Integer, &format!("many_{name}"), &format!("@.size()\n(@ `<;==` @b)[#{n}]"));
    }
    builder.declare("sycl::half small = %ff, smaller = %ff / 16;");
    builder.forms(Floating, "small", "(float)`@;smaller`\n(float)(@ `+;-;*` smaller)\n@ `+;*` 1.5f");
    builder.forms(Integer, "small", "@ `<;==;>` smaller");
}
