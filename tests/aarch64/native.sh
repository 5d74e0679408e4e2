# What offsight does only on the program's own kind of machine. `.ci/aarch64 check` runs this in an emulated one.
failures=0
# Usage: expect FILE TEXT
expect() {
    grep -qF -- "$2" "$1" && return
    echo "FAILED: $1 lacks: $2"
    failures=$((failures + 1))
    touch "$1.failed"
}

# Calls, and compiled code.
./calls 2>/dev/null
sed -e 's/ ! .*//;t' -e 's/ = {.*}$//;t' -e 's/ = [^ ]*$//' calls.cases >expressions
./offsight eval --core core --cxx /usr/bin/aarch64-linux-gnu-g++-12 --trust-files --brief --file expressions >calls.log 2>&1
while read -r line; do
    expect calls.log "${line##* ! }"
done <calls.cases

# A live process goes on waiting.
./live wait >wait.log &
until grep -q '^22 ' /proc/$!/syscall && grep -q waiting wait.log; do sleep 1; done
./offsight eval --pid $! --no-compile 'turns * 2' 'square(turns)' 'with_child' >pid.log 2>&1
expect pid.log 'turns * 2 = 10'
expect pid.log 'square(turns) = 25'
expect pid.log 'with_child = false'
echo x >/proc/$!/fd/5 && wait
expect wait.log 'ready 1'

# A signal that comes while it is held still ends the wait.
./live wait >signal.log &
waiter=$!
until grep -q '^22 ' /proc/$waiter/syscall && grep -q waiting signal.log; do sleep 1; done
(until grep -q 'tracing stop' /proc/$waiter/status; do sleep 1; done; kill -USR1 $waiter) | ./offsight repl --pid $waiter --no-compile >held.log 2>&1
wait
expect signal.log 'ready -4'

# Breakpoints in two threads and a child, and a crash.
line=$(grep -n LOOP live.cpp | cut -d: -f1)
./offsight run --no-compile --at live.cpp:$line --if 'i == 7' --print 'sum + turns' -o at.core -- ./live loop >at.log 2>&1
expect at.log 'sum + turns = 99'
expect at.log 'sums 2470 2470, ready 1'
./offsight eval --no-compile --core at.core 'square(i) + turns' >core.log 2>&1
expect core.log 'square(i) + turns = 57'
./offsight run --no-compile --at square --if 'n < 0' -- ./live loop crash >crash.log 2>&1
expect crash.log 'sums 2470 2470, ready 1'
expect crash.log 'null pointer in main'

# Only a traced thread is woken by a signal that it ignores.
./offsight run -- ./live signals >ignored.log 2>&1
expect ignored.log 'handled -4, waited 12, wrote 1048576'

for failed in *.failed; do [ ! -e "$failed" ] || cat "${failed%.failed}"; done
echo "$failures failed"
[ $failures = 0 ]
