// MPI jobs that hang or crash. The first argument names the story. Each rank leaves a file just before it blocks.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define APART __attribute__((noinline))

int world, steps = 100;
double data[4];
int *volatile nowhere;

APART void ready() {
    char name[32];
    snprintf(name, sizeof name, "ready.%d", getpid());
    close(creat(name, 0600));
}

APART void compute() {
    for (ready();;) pause();
}

int left_of(int me) { return (me + world - 1) % world; }
APART int next_tag() {
    static int tag = 40;
    return tag++;
}
APART void change(int *peer) { *peer = 0; }
APART void receive(int from, int tag) { MPI_Recv(data, 1, MPI_DOUBLE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
APART void finish(MPI_Request *request) { MPI_Wait(request, MPI_STATUS_IGNORE); }

// Each rank blocks in a call of another shape, and no message matches another.
APART void shapes(int me, MPI_Comm odd) {
    MPI_Request requests[3];
    std::vector<int> neighbours{7, 5, 3};
    int peer = me + 1, tag = 20;
    if (me == 1) MPI_Send(data, 1, MPI_DOUBLE, 6, 61, MPI_COMM_WORLD);
    ready();
    switch (me) {
    case 0: MPI_Recv(data, 1, MPI_DOUBLE, me == 0 ? world - 1 : me - 1, tag++, MPI_COMM_WORLD, MPI_STATUS_IGNORE); break;
    case 1: MPI_Ssend(data, 1, MPI_DOUBLE, neighbours[me], next_tag(), MPI_COMM_WORLD); break;
    case 2: receive(left_of(me), 22); break;
    case 3: MPI_Recv(data, 1, MPI_DOUBLE, 2, MPI_ANY_TAG, odd, MPI_STATUS_IGNORE); break;
    case 4: MPI_Probe(MPI_ANY_SOURCE, 24, MPI_COMM_WORLD, MPI_STATUS_IGNORE); break;
    case 5:
        MPI_Irecv(data, 1, MPI_DOUBLE, peer, tag + me, MPI_COMM_WORLD, requests);
        peer = 0, tag = next_tag();
        finish(requests);
        break;
    case 6:
        for (int i = 0; i < 3; i++) MPI_Irecv(data + i, 1, MPI_DOUBLE, i, 60 + i, MPI_COMM_WORLD, requests + i);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        break;
    case 7: {
        int source = getpid() ? 4 : 5;
        MPI_Irecv(data, 1, MPI_DOUBLE, source, 27, MPI_COMM_WORLD, requests);
        change(&source);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    }
    printf("%d %d\n", peer, tag);
}

APART void ring(int me) {
    std::vector<double> halo(4, me == 1 ? -1.0 : me);
    steps += me == 2;
    if (me != 1) MPI_Send(halo.data(), 4, MPI_DOUBLE, (me + 1) % world, 17, MPI_COMM_WORLD);
    ready();
    MPI_Recv(data, 4, MPI_DOUBLE, (me + world - 1) % world, 17, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%f\n", halo[0]);
}

int main(int count, char **words) {
    int me, level;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &world);
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    // No job outlives a test that was killed.
    alarm(600);
    const char *story = words[1];
    if (!strcmp(story, "shapes")) {
        shapes(me, half);
    } else if (!strcmp(story, "ring")) {
        ring(me);
    } else if (!strcmp(story, "ssend")) {
        ready();
        MPI_Ssend(data, 1, MPI_DOUBLE, (me + 1) % world, 3, MPI_COMM_WORLD);
    } else if (!strcmp(story, "mismatch")) {
        ready();
        if (me == 0) MPI_Bcast(data, 1, MPI_DOUBLE, 2, MPI_COMM_WORLD);
        else if (me == 1) MPI_Barrier(half);
        else MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (!strcmp(story, "chain")) {
        if (me == 0) compute();
        ready();
        MPI_Recv(data, 1, MPI_DOUBLE, me - 1, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(story, "exchange")) {
        ready();
        for (int step = 0; step < (me ? 9 : 2); step++)
            MPI_Sendrecv(data, 1, MPI_DOUBLE, (me + 1) % world, 1, data + 1, 1, MPI_DOUBLE, left_of(me), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(story, "threads")) {
#pragma omp parallel num_threads(3)
        {
#pragma omp master
            {
                ready();
                MPI_Recv(data, 1, MPI_DOUBLE, 1 - me, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
#pragma omp barrier
            data[3]++;
        }
    } else if (!strcmp(story, "healthy")) {
        ready();
        for (int step = me;; step++) {
            if (step % 2) MPI_Recv(data, 1, MPI_DOUBLE, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            else MPI_Send(data, 1, MPI_DOUBLE, 1 - me, 0, MPI_COMM_WORLD);
        }
    } else if (!strcmp(story, "crash")) {
        ready();
        while (me == 1 && access("go", F_OK)) usleep(1000);
        if (me == 1) *nowhere = me;
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        void mislead(const char *story, int me);
        mislead(story, me);
    }
    MPI_Finalize();
}

int partner, large[1 << 20];

// What is in memory, or who is missing, suggests another wait than the real one.
APART void mislead(const char *story, int me) {
    int next = getpid() ? 1 : 0, two = 2;
    MPI_Request requests[2];
    double *halo = new double[4];
    ready();
    if (!strcmp(story, "gather")) {
        if (me == 2) receive(0, 5);
        MPI_Gather(&two, 1, MPI_INT, large, 1, MPI_INT, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (!strcmp(story, "wildcards")) {
        receive(MPI_ANY_SOURCE, 5);
    } else if (me == 0) {
        MPI_Issend(data, 1, MPI_DOUBLE, next, 7, MPI_COMM_WORLD, requests);
        MPI_Irecv(&next, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, requests + 1);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(&two, 1, MPI_INT, 0, 8, MPI_COMM_WORLD);
        partner = getpid() ? 0 : 1;
        MPI_Irecv(halo, 4, MPI_DOUBLE, partner, 9, MPI_COMM_WORLD, requests);
        MPI_Irecv(data, 4, MPI_DOUBLE, partner, 10, MPI_COMM_WORLD, requests + 1);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}
