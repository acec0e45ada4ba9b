/* Battles, hit points, levels and prize money. One choice plays one whole round. */
#include <string.h>

#include "game.h"

enum { FLASH, TONIC, RUN };
enum { MAX_LEVEL = 12, WILD_WINS_PER_LEVEL = 3 };

static const char *const names[CREATURES] = {"MOTH", "MIRESLUG", "DUSKBAT", "GREAT OWL"};

uint8_t tonics;
static uint8_t wild_wins;

void heal(void) { hp[LOW] = max_hp[LOW]; }

void raise_level(uint8_t to) {
    level = to;
    max_hp[LOW] = 10 + 2 * level;
    heal();
}

bool drink_tonic(void) {
    if (!tonics || hp[LOW] == max_hp[LOW]) return false;
    tonics--;
    heal();
    return true;
}

/* Add two decimal digits to the hundreds and thousands, as far as they hold it. */
static void earn_hundreds(uint8_t digits) {
    uint8_t sum = money[1] + digits;
    if ((sum & 15) > 9) sum += 6;
    if (sum <= 0x99) money[1] = sum;
}

static void halve_money(void) {
    uint8_t carry = 0;
    for (uint8_t i = 0; i < 3; i++) {
        uint8_t high = (money[i] >> 4) + carry;
        uint8_t low = (money[i] & 15) + (high & 1 ? 10 : 0);
        carry = low & 1 ? 10 : 0;
        money[i] = (high >> 1) << 4 | low >> 1;
    }
}

static void hurt(uint8_t *points, uint8_t damage) {
    damage += roll() >> 7;
    points[LOW] = points[LOW] > damage ? points[LOW] - damage : 0;
}

static void draw_fighter(uint8_t x, uint8_t y, uint8_t creature) {
    uint8_t tile = PORTRAITS + 16 * creature, *column = &tile_map[y][x];
    memset(column + 4 * 20 - 1, ACROSS, 6);
    for (uint8_t i = 0; i < 4; i++, column++) {
        for (uint8_t down = 0; down < 4 * 20; down += 20) column[down] = tile++;
    }
}

static void draw_health(uint8_t x, uint8_t y, uint8_t at_level, uint8_t now, uint8_t most) {
    uint8_t *bar = &tile_map[y + 1][x];
    print(x, y, "L     /");
    print_number(x + 1, y, at_level);
    print_number(x + 4, y, now);
    print_number(x + 7, y, most);
    uint16_t left = 9 * now, mark = 0;
    for (uint8_t i = 0; i < 9; i++, mark += most) bar[i] = left > mark ? BAR_FULL : BAR_EMPTY;
}

static void draw_both_healths(uint8_t enemy_level) {
    draw_health(1, 2, enemy_level, enemy_hp[LOW], enemy_max_hp[LOW]);
    draw_health(10, 8, level, hp[LOW], max_hp[LOW]);
}

/* Play rounds until one side is down. Returns false if the player ran. */
static bool play_rounds(uint8_t enemy_level) {
    const char *news = "WHAT WILL\nMOTH DO?";
    while (hp[LOW] && enemy_hp[LOW]) {
        draw_both_healths(enemy_level);
        draw_box(0, 11, 12, 7);
        print(1, 13, news);
        draw_box(12, 11, 8, 7);
        print(14, 12, "FLASH\nTONIC\nRUN");
        uint8_t choice = choose(13, 12, RUN, 0);
        if (choice == FLASH) {
            hurt(enemy_hp, level / 2 + 2);
            news = "A HIT! IT\nHITS BACK.";
        } else if (choice == TONIC) {
            news = drink_tonic() ? "HEALED!\nIT HITS." : "NO USE!\nIT HITS.";
        } else if (battle == WILD_BATTLE) {
            return false;
        } else {
            news = "NO ESCAPE!\nIT HITS.";
        }
        if (enemy_hp[LOW]) hurt(hp, enemy_level / 2);
    }
    return true;
}

static const char *win(uint16_t flag) {
    if (battle == DUEL) {
        set(flag);
        earn_hundreds(2);
    } else if (++wild_wins < WILD_WINS_PER_LEVEL) {
        return "YOU WON!";
    }
    wild_wins = 0;
    if (level == MAX_LEVEL) return "YOU WON!";
    raise_level(level + 1);
    return "YOU WON! MOTH\nGREW A LEVEL.";
}

/* Winning a duel sets `flag`. Losing any battle costs half the money and the way from home. */
void fight(uint8_t kind, uint8_t creature, uint8_t enemy_level, uint16_t flag) {
    battle = kind;
    enemy_hp[LOW] = enemy_max_hp[LOW] = 4 + 2 * enemy_level;
    hide_hero();
    memset(tile_map, BLANK, sizeof tile_map);
    print(1, 1, names[creature]);
    draw_fighter(13, 1, creature);
    print(10, 7, names[MOTH]);
    draw_fighter(3, 6, MOTH);
    if (play_rounds(enemy_level)) {
        if (!hp[LOW]) battle = LOST_BATTLE;
        const char *news = hp[LOW] ? win(flag) : "MOTH FAINTED! YOU\nHURRY HOME.";
        draw_both_healths(enemy_level);
        memset(tile_map[11], BLANK, 20);
        page(12, news);
    }
    if (battle == LOST_BATTLE) {
        halve_money();
        heal();
        go_home();
    }
    battle = NO_BATTLE;
    enemy_hp[LOW] = 0;
}
