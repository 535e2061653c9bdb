// Throws through destructors, and prints what happens in order. It is compared with the same program built natively.
extern "C" int printf(const char *, ...);

struct Noisy {
    const char *name;
    int number;
    ~Noisy() { printf("~%s%d ", name, number); }
};

struct Error {
    int code;
    explicit Error(int code) : code(code) {}
    Error(const Error &other) : code(other.code) { printf("copy "); }
    virtual ~Error() { printf("~Error%d ", code); }
    virtual const char *what() const { return "error"; }
};

struct Overflow : Error {
    using Error::Error;
    const char *what() const override { return "overflow"; }
};

// Its destructor throws and catches while another exception is on its way.
struct Busy {
    ~Busy() {
        try {
            throw 1.5;
        } catch (double value) {
            printf("inner%g ", value);
        }
    }
};

struct Partial {
    Noisy first{"first", 1};
    Noisy second{"second", 2};
    Partial() { throw Error(3); }
    ~Partial() { printf("never "); }
};

static int raise(int kind) {
    if (kind == 1) throw 42;
    if (kind == 2) throw Error(7);
    if (kind == 3) throw Overflow(8);
    if (kind == 4) throw 'c';
    return 100;
}

static int (*volatile indirect)(int) = raise;

static int descend(int depth, int kind) {
    Noisy guard{"frame", depth};
    if (depth == 0) return indirect(kind);
    if (depth != 2) return descend(depth - 1, kind) + 1;
    Busy busy;
    try {
        return descend(depth - 1, kind) + 1;
    } catch (const Overflow &error) {
        printf("saw %s ", error.what());
        throw;
    } catch (int number) {
        throw Error(number);
    }
}

static void quietly(int depth, unsigned *cleanups) {
    struct Count {
        unsigned *cleanups;
        volatile char room[40];
        ~Count() { ++*cleanups; }
    } count{cleanups, {}};
    if (depth == 0) indirect(1);
    else quietly(depth - 1, cleanups);
}

int main() {
    for (int kind = 0; kind < 5; kind++) {
        try {
            printf("returned %d ", descend(3, kind));
        } catch (const Error &error) {
            printf("caught %s %d ", error.what(), error.code);
        } catch (...) {
            printf("caught something ");
        }
        printf("\n");
    }
    try {
        Partial partial;
    } catch (Error error) {
        printf("caught %d ", error.code);
    }
    // Neither the guest's stack nor the store of exnrefs would last, if these leaked.
    unsigned cleanups = 0, sum = 0;
    for (int trip = 0; trip < 2000; trip++) {
        try {
            quietly(20, &cleanups);
        } catch (int number) {
            sum += number;
        }
    }
    printf("\n%u %u\n", cleanups, sum);
}
