/* Drawing into the tile map, text and menus. Nothing is seen until `show`. */
#include <string.h>

#include "game.h"

volatile __at(0xFE00) uint8_t sprites[160];
volatile __at(0xFF40) uint8_t lcd_control;
volatile __at(0xFF42) uint8_t scroll[2];
volatile __at(0xFF47) uint8_t background_palette;
volatile __at(0xFF48) uint8_t sprite_palette;

enum { LCD_ON_WITH_TALL_SPRITES = 0x97, MIRRORED = 0x20 };

void start_screen(void) {
    next_frame();
    lcd_control = 0;
    load_art();
    for (uint8_t i = 0; i < sizeof sprites; i++) sprites[i] = 0;
    scroll[0] = 0;
    scroll[1] = 0;
    background_palette = 0xE4;
    sprite_palette = 0xE0; /* A sprite's shade 0 is see-through, so its shade 1 is white. */
    lcd_control = LCD_ON_WITH_TALL_SPRITES;
}

/* Takes one frame, as sprites can only move in vblank. */
void place_hero(uint8_t pixel_x, uint8_t pixel_y) {
    uint8_t pose = facing == FACE_DOWN ? HERO_FRONT : facing == FACE_UP ? HERO_BACK : HERO_SIDE;
    uint8_t tile = 4 * pose;
    bool mirror = facing == FACE_LEFT;
    next_frame();
    sprites[0] = sprites[4] = pixel_y + 16;
    sprites[1] = pixel_x + (mirror ? 16 : 8);
    sprites[5] = pixel_x + (mirror ? 8 : 16);
    sprites[2] = tile;
    sprites[6] = tile + 2;
    sprites[3] = sprites[7] = mirror ? MIRRORED : 0;
}

void hide_hero(void) {
    next_frame();
    sprites[0] = sprites[4] = 0;
}

void draw_square(uint8_t x, uint8_t y, uint8_t square) {
    uint8_t *corner = &tile_map[2 * y][2 * x];
    uint8_t tile = 4 * square;
    corner[0] = tile;
    corner[20] = tile + 1;
    corner[1] = tile + 2;
    corner[21] = tile + 3;
}

void draw_box(uint8_t x, uint8_t y, uint8_t width, uint8_t height) {
    uint8_t *row = &tile_map[y][x];
    for (uint8_t i = 1; i <= height; i++, row += 20) {
        memset(row, i == 1 || i == height ? ACROSS : BLANK, width);
        row[0] = i == 1 ? TOP_LEFT : i == height ? BOTTOM_LEFT : UPRIGHT;
        row[width - 1] = i == 1 ? TOP_RIGHT : i == height ? BOTTOM_RIGHT : UPRIGHT;
    }
}

void print(uint8_t x, uint8_t y, const char *text) {
    uint8_t *line = &tile_map[y][x], *at = line;
    for (; *text; text++) {
        if (*text == '\n') at = line += 40;
        else *at++ = glyph_tiles[*text];
    }
}

/* Two digits. */
void print_number(uint8_t x, uint8_t y, uint8_t number) {
    uint8_t *at = &tile_map[y][x];
    for (at[0] = ZERO; number >= 10; number -= 10) at[0]++;
    at[1] = ZERO + number;
}

/* Two lines of text in a box whose top is row `y`, until A or B. */
void page(uint8_t y, const char *text) {
    text_open = 1;
    text_box = MESSAGE_BOX;
    draw_box(0, y, 20, 6);
    print(1, y + 1, text);
    tile_map[y + 4][18] = MORE;
    show();
    wait_for(A | B);
    text_open = 0;
}

/* Move a cursor over rows 0 to `last`. Returns the row chosen with A, or 0xFF after `leave`. */
uint8_t choose(uint8_t x, uint8_t y, uint8_t last, uint8_t leave) {
    text_box = MENU_BOX;
    menu_item = 0;
    last_menu_item = last;
    for (;;) {
        uint8_t *cursor = &tile_map[y + 2 * menu_item][x];
        *cursor = CURSOR;
        show();
        uint8_t button = wait_for(A | UP | DOWN | leave);
        *cursor = BLANK;
        if (button == A) return menu_item;
        if (button & leave) return 0xFF;
        if (button == UP && menu_item > 0) menu_item--;
        if (button == DOWN && menu_item < last) menu_item++;
    }
}
