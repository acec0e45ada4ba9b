/* What the parts of Lantern Quest offer each other. */
#ifndef GAME_H
#define GAME_H

#include <stdbool.h>

#include "ram.h"

/* boot.s */
void next_frame(void);
void show(void);

/* main.c */
enum { A = 1, B = 2, START = 8, RIGHT = 16, LEFT = 32, UP = 64, DOWN = 128 };
uint8_t wait_for(uint8_t buttons);
uint8_t roll(void);

/* art.c. A square is 16x16 pixels, in four tiles: left column first. */
enum {
    GROUND, FLOWERS, GRASS, FLOOR, PLANKS, /* These can be walked on. */
    WATER, WALL, ROOF, DARK,
    TREE, DOOR, WINDOW, BED, SHELF,
    LAMP, CHEST, ELDER, WARDEN, YOUTH,
    HERO_FRONT, HERO_BACK, HERO_SIDE, KEEPER, GRAN,
    SQUARES
};
enum { MOTH, SLUG, BAT, OWL, CREATURES };
enum {
    BAR_EMPTY = 0x77, BAR_FULL, TOP_LEFT, ACROSS, TOP_RIGHT, UPRIGHT, BOTTOM_LEFT, BOTTOM_RIGHT,
    BLANK, PORTRAITS = 0xA0, CURSOR = 0xED, MORE = 0xEE, ZERO = 0xF6
};
extern uint8_t glyph_tiles[128];
void load_art(void);

/* screen.c. Positions are in tiles, except those of squares. */
void start_screen(void);
void place_hero(uint8_t pixel_x, uint8_t pixel_y);
void hide_hero(void);
void draw_square(uint8_t x, uint8_t y, uint8_t square);
void draw_box(uint8_t x, uint8_t y, uint8_t width, uint8_t height);
void print(uint8_t x, uint8_t y, const char *text);
void print_number(uint8_t x, uint8_t y, uint8_t number);
void page(uint8_t y, const char *text);
uint8_t choose(uint8_t x, uint8_t y, uint8_t last, uint8_t leave);

/* maps.c */
enum { VILLAGE, HOME, MEADOW, CROSSING, SHED, WOODS, LIGHTHOUSE, TITLE, MAPS };
enum { MAP_WIDTH = 10, MAP_HEIGHT = 9 };
typedef struct {
    uint8_t map, x, y, to_map, to_x, to_y;
} Exit;
void load_legend(void);
uint8_t square_at(uint8_t x, uint8_t y);
const Exit *exit_at(uint8_t x, uint8_t y);
void draw_map(void);

/* world.c */
void say(const char *text);
void go_home(void);
void explore(void);

/* story.c */
enum { WAITS, WATCHES_ROW, WATCHES_COLUMN, BLOCKS };
typedef struct {
    uint8_t map, x, y, square;
    uint8_t habit; /* What they do until `flag` is set. One who BLOCKS then leaves. */
    uint16_t flag;
    void (*talk)(void);
} Person;
extern const Person people[]; /* The last has no `talk`. */

/* battle.c */
extern uint8_t tonics;
void raise_level(uint8_t to);
void heal(void);
bool drink_tonic(void);
void fight(uint8_t kind, uint8_t creature, uint8_t enemy_level, uint16_t flag);

#endif
