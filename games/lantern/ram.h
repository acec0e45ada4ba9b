/* The variables that a study reads. Their addresses and encodings are those of the commercial
 * game that this one stands in for, so that one reader serves both. */
#ifndef RAM_H
#define RAM_H

#include <stdint.h>

__at(0xC109) uint8_t facing;
__at(0xC3A0) uint8_t tile_map[18][20];
__at(0xCC26) uint8_t menu_item; /* Keeps its value after the menu closes. */
__at(0xCC28) uint8_t last_menu_item;
__at(0xCFC4) uint8_t text_open;
__at(0xCFC5) uint8_t walk_counter;
__at(0xCFE6) uint8_t enemy_hp[2]; /* Hit points are big-endian, and stay below 256 here. */
__at(0xCFF4) uint8_t enemy_max_hp[2];
__at(0xD057) uint8_t battle;
__at(0xD125) uint8_t text_box; /* The last kind drawn, open or not. */
__at(0xD163) uint8_t party_count;
__at(0xD16C) uint8_t hp[2];
__at(0xD18C) uint8_t level;
__at(0xD18D) uint8_t max_hp[2];
__at(0xD347) uint8_t money[3]; /* Two decimal digits a byte, the highest first. */
__at(0xD356) uint8_t badges;
__at(0xD35E) uint8_t map;
__at(0xD361) uint8_t player_y;
__at(0xD362) uint8_t player_x;
__at(0xD732) uint8_t playing;
__at(0xD747) uint8_t events[320];

#define LOW 1 /* The low byte of a big-endian pair. */

enum { FACE_DOWN = 0, FACE_UP = 4, FACE_LEFT = 8, FACE_RIGHT = 12 };
enum { MESSAGE_BOX = 1, MENU_BOX = 2 };
enum { NO_BATTLE = 0, WILD_BATTLE = 1, DUEL = 2, LOST_BATTLE = 0xFF };

/* Bit numbers in `events`. No flag is ever cleared. */
enum {
    GOT_LANTERN = 0x000,
    GOT_COMPANION = 0x022,
    BEAT_RIVAL = 0x023,
    HEARD_ERRAND = 0x030,
    DELIVERED_OIL = 0x038,
    GOT_OIL = 0x039,
    BEAT_APPRENTICE = 0x072,
    BEAT_KEEPER = 0x077,
    BEAT_SCOUT = 0x562,
    FOUND_TONICS = 0x563,
};

#define has(flag) (events[(flag) >> 3] & (1 << ((flag) & 7)))
#define set(flag) (events[(flag) >> 3] |= 1 << ((flag) & 7))

#endif
