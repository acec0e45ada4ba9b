// Catch: move a basket under falling balls. A game with nothing but a score, for docs/guides/own-game.md.
#include <stdint.h>

#define LANES 5
#define FLOOR 16
#define RIGHT 0x01
#define LEFT 0x02
#define START 0x80

enum { BLANK, BALL, BASKET, POINT };

volatile __at(0xFF00) uint8_t pad;
volatile __at(0xFF40) uint8_t lcd;
volatile __at(0xFF47) uint8_t palette;
volatile __at(0xFFFF) uint8_t interrupts;
volatile __at(0x8000) uint8_t tiles[4][16];
volatile __at(0x9800) uint8_t screen[32][32];

volatile __at(0xC100) uint8_t playing;
volatile __at(0xC101) uint8_t score;
volatile __at(0xC102) uint8_t basket;
volatile __at(0xC103) uint8_t ball_lane;
volatile __at(0xC104) uint8_t ball_row;

static const uint8_t art[4][8] = {
    {0},
    {0x3C, 0x7E, 0xFF, 0xFF, 0xFF, 0xFF, 0x7E, 0x3C},
    {0x81, 0x81, 0x81, 0xC3, 0xC3, 0xFF, 0xFF, 0x7E},
    {0x00, 0x18, 0x3C, 0x7E, 0x7E, 0x3C, 0x18, 0x00},
};

static void next_frame(void) { __asm__("ei\n halt\n nop"); }

static uint8_t buttons(void) {
    uint8_t arrows;
    pad = 0x20;
    arrows = pad & 0x0F;
    pad = 0x10;
    return ~(pad << 4 | arrows);
}

static void put(uint8_t row, uint8_t lane, uint8_t tile) { screen[row][2 + 4 * lane] = tile; }

static void set_up(void) {
    interrupts = 1;
    next_frame();
    lcd = 0;
    for (uint8_t i = 0; i < 64; i++) tiles[i / 16][i % 16] = art[i / 16][i % 16 / 2];
    for (uint16_t i = 0; i < 1024; i++) screen[i / 32][i % 32] = BLANK;
    palette = 0xE4;
    lcd = 0x91;
    playing = score = 0;
    basket = ball_lane = 2;
    ball_row = 1;
}

static void fall(uint8_t luck) {
    put(ball_row, ball_lane, BLANK);
    if (++ball_row < FLOOR) return;
    if (ball_lane == basket && score < 255) screen[0][score++ % 20] = POINT;
    ball_lane = luck % LANES;
    ball_row = 1;
}

void main(void) {
    uint8_t held = 0, frame = 0, luck = 1;
    set_up();
    for (;;) {
        uint8_t now, pressed;
        next_frame();
        now = buttons();
        pressed = now & ~held;
        held = now;
        luck = 5 * luck + 1 + pressed;
        if (pressed & START) playing = 1;
        put(FLOOR, basket, BLANK);
        if (pressed & LEFT && basket > 0) basket--;
        if (pressed & RIGHT && basket < LANES - 1) basket++;
        put(FLOOR, basket, BASKET);
        if (playing && ++frame % 8 == 0) fall(luck);
        put(ball_row, ball_lane, BALL);
    }
}
