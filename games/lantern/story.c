/* Who stands where, and what they say. A flag is set by the very press that earns it. */
#include "game.h"

static void gran(void) {
    if (has(GOT_LANTERN)) {
        heal();
        say("GRAN: REST A BIT.\nTHERE, ALL BETTER!");
        return;
    }
    set(GOT_LANTERN);
    say("GRAN: TAKE MY\nLANTERN, DEAR.");
}

static void elder(void) {
    if (has(GOT_COMPANION)) {
        say("ELDER: THE LIGHT\nIS FAR TO THE EAST");
        return;
    }
    set(GOT_COMPANION);
    party_count = 1;
    tonics = 1;
    raise_level(5);
    say("ELDER: THIS MOTH\nLOVES YOUR LAMP!");
}

static void duel(uint16_t flag, uint8_t creature, uint8_t enemy_level, const char *challenge) {
    if (has(flag)) {
        say("YOUR MOTH BURNS\nBRIGHT. GO ON!");
        return;
    }
    say(challenge);
    fight(DUEL, creature, enemy_level, flag);
}

static void rival(void) { duel(BEAT_RIVAL, SLUG, 4, "WICK: THAT BADGE\nIS MINE. FIGHT!"); }
static void scout(void) { duel(BEAT_SCOUT, BAT, 6, "SCOUT: WHO WALKS\nIN MY WOODS?"); }
static void apprentice(void) { duel(BEAT_APPRENTICE, BAT, 7, "APPRENTICE: FIRST\nGET PAST ME!"); }

static void keeper(void) {
    duel(BEAT_KEEPER, OWL, 10, "KEEPER: SHOW ME\nHOW YOU SHINE.");
    if (has(BEAT_KEEPER) && !badges) {
        badges = 1;
        page(12, "YOU WON THE\nBEACON BADGE!");
    }
}

static void fisher(void) {
    set(HEARD_ERRAND);
    say("FISHER: THE WARDEN\nNEEDS LAMP OIL.");
}

static void oil_chest(void) {
    if (has(GOT_OIL)) {
        say("IT IS EMPTY.");
        return;
    }
    set(GOT_OIL);
    say("YOU FOUND THE\nLAMP OIL!");
}

static void warden(void) {
    if (!has(GOT_OIL)) {
        say("WARDEN: BRING OIL\nFROM THE SHED.");
        return;
    }
    set(DELIVERED_OIL);
    heal();
    say("WARDEN: OIL! NOW\nYOU MAY CROSS.");
}

static void tonic_chest(void) {
    if (has(FOUND_TONICS)) {
        say("IT IS EMPTY.");
        return;
    }
    set(FOUND_TONICS);
    tonics += 2;
    say("YOU FOUND TWO\nTONICS!");
}

const Person people[] = {
    {HOME, 7, 5, GRAN, WATCHES_ROW, GOT_LANTERN, gran},
    {VILLAGE, 6, 3, ELDER, WATCHES_COLUMN, GOT_COMPANION, elder},
    {MEADOW, 5, 3, YOUTH, WATCHES_COLUMN, BEAT_RIVAL, rival},
    {CROSSING, 2, 7, ELDER, WATCHES_COLUMN, HEARD_ERRAND, fisher},
    {CROSSING, 6, 5, WARDEN, BLOCKS, DELIVERED_OIL, warden},
    {SHED, 4, 3, CHEST, WAITS, GOT_OIL, oil_chest},
    {WOODS, 2, 1, CHEST, WAITS, FOUND_TONICS, tonic_chest},
    {WOODS, 5, 6, WARDEN, WATCHES_COLUMN, BEAT_SCOUT, scout},
    {LIGHTHOUSE, 7, 5, YOUTH, WATCHES_ROW, BEAT_APPRENTICE, apprentice},
    {LIGHTHOUSE, 4, 1, KEEPER, WAITS, BEAT_KEEPER, keeper},
    {MAPS},
};
