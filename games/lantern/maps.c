/* The places, each one screen large, and the ways between them. */
#include "game.h"

/* One character for each kind of square, in the order of their enum. */
static const char legend[] = ".*w_=~#^ TDoBSL";

static const char maps[MAPS][MAP_HEIGHT][MAP_WIDTH + 1] = {
    {   /* VILLAGE */
        "T^^^T^^^TT",
        "T^^^T^^^TT",
        "ToDoT#o#TT",
        "T...*...TT",
        "T.......TT",
        "T*........",
        "T~~.......",
        "T~~~*.L.TT",
        "TTTTTTTTTT",
    },
    {   /* HOME */
        "          ",
        " ######## ",
        " ##o##o## ",
        " #B___SS# ",
        " #______# ",
        " #______# ",
        " #S____L# ",
        " ###==### ",
        "          ",
    },
    {   /* MEADOW */
        "TTTTTTTTTT",
        "TTT~~~TTTT",
        "TT*~~~wwTT",
        "T*....wwTT",
        "T.......wT",
        "..........",
        "...ww.....",
        "TTwwww*.TT",
        "TTTTTTTTTT",
    },
    {   /* CROSSING */
        "TTTTTT~~TT",
        "TT^^^T~~TT",
        "TT^^^T~~TT",
        "TToDoT~~*T",
        "T*....~~.T",
        "......==..",
        "......~~..",
        "TT*..L~~TT",
        "TTTTTT~~TT",
    },
    {   /* SHED */
        "          ",
        "          ",
        "  ######  ",
        "  #S_SS#  ",
        "  #____#  ",
        "  #____#  ",
        "  #S___#  ",
        "  ##==##  ",
        "          ",
    },
    {   /* WOODS */
        "TTTTTT#L#~",
        "TT.TTT#o#~",
        "TTwwTT#D#~",
        "TTwwT*..*~",
        "TT.wT...T~",
        "...TTT.wT~",
        "....T..wTT",
        "TT.ww...TT",
        "TTTTTTTTTT",
    },
    {   /* LIGHTHOUSE */
        "  ##oo##  ",
        " ##L__L## ",
        " #______# ",
        " #______# ",
        " ####__## ",
        " #______# ",
        " #__##### ",
        " #______# ",
        " #####==# ",
    },
    {   /* TITLE */
        "          ",
        "          ",
        "     ^    ",
        "     L    ",
        "     o    ",
        "~~~~~#~~~~",
        "~~TT*D*T~~",
        "~~*..=..~~",
        "~~~~~~~~~~",
    },
};

static const Exit exits[] = {
    {HOME, 4, 7, VILLAGE, 2, 3},      {HOME, 5, 7, VILLAGE, 2, 3},
    {VILLAGE, 2, 2, HOME, 4, 6},
    {VILLAGE, 9, 5, MEADOW, 1, 5},    {VILLAGE, 9, 6, MEADOW, 1, 6},
    {MEADOW, 0, 5, VILLAGE, 8, 5},    {MEADOW, 0, 6, VILLAGE, 8, 6},
    {MEADOW, 9, 5, CROSSING, 1, 5},   {MEADOW, 9, 6, CROSSING, 1, 6},
    {CROSSING, 0, 5, MEADOW, 8, 5},   {CROSSING, 0, 6, MEADOW, 8, 6},
    {CROSSING, 3, 3, SHED, 4, 6},
    {SHED, 4, 7, CROSSING, 3, 4},     {SHED, 5, 7, CROSSING, 3, 4},
    {CROSSING, 9, 5, WOODS, 1, 5},    {CROSSING, 9, 6, WOODS, 1, 6},
    {WOODS, 0, 5, CROSSING, 8, 5},    {WOODS, 0, 6, CROSSING, 8, 6},
    {WOODS, 7, 2, LIGHTHOUSE, 6, 7},
    {LIGHTHOUSE, 6, 8, WOODS, 7, 3},  {LIGHTHOUSE, 7, 8, WOODS, 7, 3},
    {MAPS},
};

static uint8_t squares[128];

void load_legend(void) {
    for (uint8_t square = 0; legend[square]; square++) squares[legend[square]] = square;
}

uint8_t square_at(uint8_t x, uint8_t y) { return squares[maps[map][y][x]]; }

const Exit *exit_at(uint8_t x, uint8_t y) {
    for (const Exit *exit = exits; exit->map != MAPS; exit++) {
        if (exit->map == map && exit->x == x && exit->y == y) return exit;
    }
    return 0;
}

void draw_map(void) {
    for (uint8_t y = 0; y < MAP_HEIGHT; y++) {
        const char *row = maps[map][y];
        for (uint8_t x = 0; x < MAP_WIDTH; x++) draw_square(x, y, squares[row[x]]);
    }
}
