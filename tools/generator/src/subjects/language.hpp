#include <compare>

enum Colour { red, green = 5, blue = 200 };
enum Signed { below = -3, level, above = 70000 };
enum Tiny : unsigned char { least = 1, most = 255 };
enum Far : long { behind = -5000000000, ahead = 7 };
enum class Mode { off, slow = 4, reverse = -2 };
namespace net {
enum class Port : unsigned short { echo = 7, last = 65535 };
}

struct Bits {
    unsigned one : 1;
    int small : 5;
    unsigned wide : 31;
    unsigned full : 32;
    bool flag : 1;
    long long big : 40;
    unsigned long narrow : 20;
    signed char tiny : 3;
};
struct Point {
    short x;
    double y;
    int z;
    unsigned char tag[3];
};
struct Segment {
    Point from;
    Mode mode;
    Point* to;
};
union Word {
    unsigned whole;
    float real;
};

struct First { char first; };
struct Second { long second; };
struct Both : First, Second { float own; };

struct Root {
    int root;
    virtual ~Root() {}
};
struct Left : virtual Root { unsigned short left; };
struct Right : virtual Root { double right; };
struct Diamond : Left, Right { long long bottom; };
