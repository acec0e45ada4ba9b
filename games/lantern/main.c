/* Power-on, the title and intro, input and chance. */
#include "game.h"

enum { REPEAT_AFTER = 10 };

volatile uint8_t frames, held, pressed; /* Written at each vblank. */
static uint8_t pressed_at;
static uint16_t chance;

/* Sleep until one of `buttons` is pressed. On the map, a direction that stays down repeats. */
uint8_t wait_for(uint8_t buttons) {
    for (;;) {
        uint8_t got = pressed;
        if (got) {
            pressed = 0;
            pressed_at = frames;
        } else if (held && !text_open && !battle && (uint8_t)(frames - pressed_at) > REPEAT_AFTER) {
            got = held & (RIGHT | LEFT | UP | DOWN);
        }
        got &= buttons;
        if (got) {
            chance += frames; /* The only source of randomness is when the player presses. */
            return got & -got;
        }
        next_frame();
    }
}

/* A random byte. */
uint8_t roll(void) {
    chance = chance * 25173u + 13849u;
    return chance >> 8;
}

static void title(void) {
    map = TITLE;
    draw_map();
    draw_box(1, 1, 18, 3);
    print(3, 2, "LANTERN  QUEST");
    draw_box(4, 15, 12, 3);
    print(5, 16, "PUSH START");
    show();
    wait_for(START | A);
}

static void intro(void) {
    draw_map();
    page(12, "EVERY NIGHT THE\nLIGHTHOUSE SHINES.");
    page(12, "ITS KEEPER SEEKS\nAN HEIR.");
    page(12, "WIN HER BADGE, AND\nTHE LAMP IS YOURS!");
}

void main(void) {
    load_legend();
    start_screen();
    title();
    intro();
    money[1] = 0x30;
    go_home();
    playing = 1;
    explore();
}
