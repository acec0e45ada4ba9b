/* Walking, talking and the START menu. Each press is settled within 12 frames. */
#include "game.h"

enum { STEP_FRAMES = 8, ENCOUNTERS_IN_256 = 48 };

static bool stale; /* Whether the tile map holds something other than the current map. */

static bool is_here(const Person *person) {
    return person->map == map && !(person->habit == BLOCKS && has(person->flag));
}

static const Person *person_at(uint8_t x, uint8_t y) {
    for (const Person *person = people; person->talk; person++) {
        if (person->x == x && person->y == y && is_here(person)) return person;
    }
    return 0;
}

static const Person *watcher(void) {
    for (const Person *person = people; person->talk; person++) {
        if (person->map != map || has(person->flag)) continue;
        if (person->habit == WATCHES_ROW && person->y == player_y) return person;
        if (person->habit == WATCHES_COLUMN && person->x == player_x) return person;
    }
    return 0;
}

static void draw_world(void) {
    draw_map();
    for (const Person *person = people; person->talk; person++) {
        if (is_here(person)) draw_square(person->x, person->y, person->square);
    }
}

static void stand(void) { place_hero(16 * player_x, 16 * player_y); }

/* Boxes go on the side of the screen away from the player. */
static uint8_t box_row(void) { return player_y < 6 ? 12 : 0; }

void say(const char *text) {
    page(box_row(), text);
    stale = true;
}

void go_home(void) {
    map = HOME;
    player_x = 3;
    player_y = 3;
    facing = FACE_DOWN;
    stale = true;
}

static void start_menu(void) {
    uint8_t y = box_row();
    text_open = 1;
    draw_box(0, y, 20, 6);
    print(2, y + 1, "BACK\nTONIC");
    print_number(8, y + 3, tonics);
    if (party_count) {
        print(11, y + 1, "MOTH L\nHP   /");
        print_number(17, y + 1, level);
        print_number(14, y + 3, hp[LOW]);
        print_number(17, y + 3, max_hp[LOW]);
    }
    print(11, y + 4, "G");
    for (uint8_t i = 0; i < 3; i++) {
        tile_map[y + 4][13 + 2 * i] = ZERO + (money[i] >> 4);
        tile_map[y + 4][14 + 2 * i] = ZERO + (money[i] & 15);
    }
    if (choose(1, y + 1, 1, B | START | LEFT | RIGHT) == 1) drink_tonic();
    text_open = 0;
    stale = true;
}

static int8_t ahead_x(void) { return facing == FACE_RIGHT ? 1 : facing == FACE_LEFT ? -1 : 0; }
static int8_t ahead_y(void) { return facing == FACE_DOWN ? 1 : facing == FACE_UP ? -1 : 0; }

static void slide(void) {
    int8_t dx = 2 * ahead_x(), dy = 2 * ahead_y();
    uint8_t x = 16 * player_x - STEP_FRAMES * dx, y = 16 * player_y - STEP_FRAMES * dy;
    for (walk_counter = STEP_FRAMES; walk_counter; walk_counter--) {
        x += dx;
        y += dy;
        place_hero(x, y - (walk_counter >> 1 & 1));
    }
}

/* A step that starts something else is not animated, which leaves time to draw that. */
static void step(void) {
    uint8_t x = player_x + ahead_x(), y = player_y + ahead_y();
    const Exit *exit = exit_at(x, y);
    if (exit) {
        map = exit->to_map;
        player_x = exit->to_x;
        player_y = exit->to_y;
        stale = true;
        return;
    }
    uint8_t square = square_at(x, y);
    if (square > PLANKS || person_at(x, y)) {
        stand();
        return;
    }
    player_x = x;
    player_y = y;
    const Person *person = watcher();
    if (person) {
        stand();
        person->talk();
    } else if (square == GRASS && roll() < ENCOUNTERS_IN_256) {
        uint8_t luck = roll();
        fight(WILD_BATTLE, luck & 16 ? SLUG : BAT, 2 + (luck >> 7), 0);
        stale = true;
    } else {
        slide();
    }
}

void explore(void) {
    for (;;) {
        if (stale) {
            draw_world();
            show();
            stand();
            stale = false;
        }
        uint8_t button = wait_for(A | START | RIGHT | LEFT | UP | DOWN);
        if (button == START) {
            start_menu();
        } else if (button == A) {
            const Person *person = person_at(player_x + ahead_x(), player_y + ahead_y());
            if (person) person->talk();
        } else {
            facing = button == UP ? FACE_UP
                   : button == DOWN ? FACE_DOWN
                   : button == LEFT ? FACE_LEFT : FACE_RIGHT;
            step();
        }
    }
}
