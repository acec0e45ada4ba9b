# Pokemon Red and Blue, in English. docs/reference/game-spec.md describes this format.
# Addresses and their symbols are those of the pret/pokered disassembly, and the same in both games.
# The flags' weights are those of amcheste/pokemon-red-ai. None of this has run on the real ROM.
title: Pokemon Red or Blue
sha1:
  - ea9bcae617fdf159b045185467ae58b2e4a48b9a  # Red
  - d7037c83e1ae5b39bde3c30787637ba1d4c48ce2  # Blue

variables:
  map: {address: 0xD35E}  # wCurMap; 0 is Pallet Town
  x: {address: 0xD362}  # wXCoord
  y: {address: 0xD361}  # wYCoord
  facing: {address: 0xC109}  # 0 down, 4 up, 8 left, 12 right
  badges: {address: 0xD356}  # wObtainedBadges
  boulder_badge: {address: 0xD356, mask: 0x01}
  money: {address: 0xD347, size: 3, encoding: bcd}  # wPlayerMoney

  # Six records of 44 bytes from wPartyMon1. The lead's give the level and faint terms.
  party_count: {address: 0xD163}
  species: {address: 0xD16B}
  level: {address: 0xD18C}
  hp: {address: 0xD16C, size: 2}
  max_hp: {address: 0xD18D, size: 2}
  level_2: {address: 0xD1B8}
  hp_2: {address: 0xD198, size: 2}
  max_hp_2: {address: 0xD1B9, size: 2}
  level_3: {address: 0xD1E4}
  hp_3: {address: 0xD1C4, size: 2}
  max_hp_3: {address: 0xD1E5, size: 2}
  level_4: {address: 0xD210}
  hp_4: {address: 0xD1F0, size: 2}
  max_hp_4: {address: 0xD211, size: 2}
  level_5: {address: 0xD23C}
  hp_5: {address: 0xD21C, size: 2}
  max_hp_5: {address: 0xD23D, size: 2}
  level_6: {address: 0xD268}
  hp_6: {address: 0xD248, size: 2}
  max_hp_6: {address: 0xD269, size: 2}

  battle: {address: 0xD057}  # wIsInBattle: 0 none, 1 wild, 2 trainer, 255 just lost
  battle_hp: {address: 0xD015, size: 2}  # wBattleMonHP; the party's copy lags within a turn
  battle_max_hp: {address: 0xD023, size: 2}
  enemy_hp: {address: 0xCFE6, size: 2}  # wEnemyMonHP
  enemy_max_hp: {address: 0xCFF4, size: 2}

  text: {address: 0xCFC4, mask: 0x01}  # wFontLoaded: dialogue or the START menu, outside battles
  cursors: {address: 0xC3A0, size: 360, count: 0xED}  # on the screen, so a menu awaits a choice
  # These five keep their values after a menu closes.
  menu_y: {address: 0xCC24}  # wTopMenuItemY
  menu_x: {address: 0xCC25}  # wTopMenuItemX
  menu_item: {address: 0xCC26}  # wCurrentMenuItem
  menu_last: {address: 0xCC28}  # wMaxMenuItem
  menu_keys: {address: 0xCC29}  # wMenuWatchedKeys

  ignored_buttons: {address: 0xCD6B}  # wJoyIgnore
  scripted: {address: 0xD730, mask: 0xA1}  # wStatusFlags5: a cutscene has control
  walking: {address: 0xCFC5}  # wWalkCounter

  # For the intro's script and checks.
  top_row_tile: {address: 0xC3C9}  # where the cursor stands on a menu's first row
  save_file: {address: 0xD088}  # 1 none, 2 a saved game
  options: {address: 0xD355}  # 1 is fast text, with animations, in Shift style
  player_name: {address: 0xD158, size: 4}  # its first four letters
  rival_name: {address: 0xD34A, size: 4}
  playing: {address: 0xD732, mask: 0x01}  # Oak's speech has ended
  bedroom_script: {address: 0xD60C}  # wRedsHouse2FCurScript
  clear_event_bytes: {address: 0xD747, size: 320, count: 0x00}  # of wEventFlags

party:
  count: party_count
  slots:
    - {level: level, hp: hp, max_hp: max_hp}
    - {level: level_2, hp: hp_2, max_hp: max_hp_2}
    - {level: level_3, hp: hp_3, max_hp: max_hp_3}
    - {level: level_4, hp: hp_4, max_hp: max_hp_4}
    - {level: level_5, hp: hp_5, max_hp: max_hp_5}
    - {level: level_6, hp: hp_6, max_hp: max_hp_6}

maps:
  0: Pallet Town
  1: Viridian City
  2: Pewter City
  3: Cerulean City
  12: Route 1
  13: Route 2
  14: Route 3
  15: Route 4
  33: Route 22
  37: Home, downstairs
  38: Bedroom
  39: Rival's house
  40: Oak's lab
  41: Viridian Center
  42: Viridian Mart
  47: Forest north gate
  50: Forest south gate
  51: Viridian Forest
  54: Pewter Gym
  56: Pewter Mart
  58: Pewter Center
  59: Mt. Moon 1F
  60: Mt. Moon B1F
  61: Mt. Moon B2F

# The disassembly's names, less EVENT_. The game never clears any of these.
flags:
  followed_oak_into_lab: {address: 0xD747, bit: 0, reward: 5}
  got_town_map: {address: 0xD74A, bit: 0, reward: 5}  # optional
  got_starter: {address: 0xD74B, bit: 2, reward: 15}
  battled_rival_in_oaks_lab: {address: 0xD74B, bit: 3, reward: 15}  # won or lost
  got_pokeballs_from_oak: {address: 0xD74B, bit: 4, reward: 10}  # optional
  got_pokedex: {address: 0xD74B, bit: 5, reward: 30}
  got_oaks_parcel: {address: 0xD74E, bit: 1, reward: 15}
  beat_pewter_gym_trainer_0: {address: 0xD755, bit: 2, reward: 50}  # beating Brock sets it too
  got_tm34: {address: 0xD755, bit: 6, reward: 50}
  beat_brock: {address: 0xD755, bit: 7, reward: 200}  # one dialogue before the badge
  beat_viridian_forest_trainer_0: {address: 0xD7F3, bit: 2, reward: 35}
  beat_viridian_forest_trainer_1: {address: 0xD7F3, bit: 3, reward: 35}
  beat_viridian_forest_trainer_2: {address: 0xD7F3, bit: 4, reward: 35}
  beat_route22_rival_1st_battle: {address: 0xD7EB, bit: 5, reward: 75}  # optional
  # The canary. It is set in Vermilion, so before Brock it can only mean a wrong address.
  got_bike_voucher: {address: 0xD771, bit: 1, reward: 1}

milestones:
  starter: {when: {got_starter: true}}
  pokedex: {when: {got_pokedex: true}}
  forest: {when: {map: 51}}
  pewter: {when: {map: 2}}
  badge: {when: {boulder_badge: true}}
  route_3: {when: {map: 14}}
  mt_moon: {when: {map: [59, 60, 61]}}
  cerulean: {when: {map: 3}}

symbolic:
  - {variable: x, scale: 90}
  - {variable: y, scale: 90}
  - {variable: map, scale: 255}
  - variable: map
    values: [0, 1, 2, 3, 12, 13, 14, 15, 33, 37, 38, 39, 40, 41, 42, 47, 50, 51, 54, 56, 58, 59, 60, 61]
  - {variable: facing, values: [0, 4, 8, 12]}
  - {variable: boulder_badge, scale: 1}
  - {variable: money, scale: 10000}
  - {variable: party_count, scale: 6}
  # A slot keeps its bytes when it is emptied.
  - {variable: level, scale: 100, when: {party_count: {min: 1}}}
  - {variable: hp, over: max_hp, when: {party_count: {min: 1}}}
  - {variable: level_2, scale: 100, when: {party_count: {min: 2}}}
  - {variable: hp_2, over: max_hp_2, when: {party_count: {min: 2}}}
  - {variable: level_3, scale: 100, when: {party_count: {min: 3}}}
  - {variable: hp_3, over: max_hp_3, when: {party_count: {min: 3}}}
  - {variable: level_4, scale: 100, when: {party_count: {min: 4}}}
  - {variable: hp_4, over: max_hp_4, when: {party_count: {min: 4}}}
  - {variable: level_5, scale: 100, when: {party_count: {min: 5}}}
  - {variable: hp_5, over: max_hp_5, when: {party_count: {min: 5}}}
  - {variable: level_6, scale: 100, when: {party_count: {min: 6}}}
  - {variable: hp_6, over: max_hp_6, when: {party_count: {min: 6}}}
  - {variable: battle, values: [1, 2]}
  - {variable: battle_hp, over: battle_max_hp, when: {battle: [1, 2]}}
  - {variable: enemy_hp, over: enemy_max_hp, when: {battle: [1, 2]}}
  - {variable: text, scale: 1}
  - {variable: cursors, scale: 1}
  - {variable: menu_item, values: [0, 1, 2, 3, 4, 5, 6], when: {cursors: {min: 1}}}
  - {variable: menu_x, scale: 19, when: {cursors: {min: 1}}}
  - {variable: menu_y, scale: 17, when: {cursors: {min: 1}}}
  - {variable: menu_last, scale: 7, when: {cursors: {min: 1}}}

tile_map: 0xC3A0  # wTileMap

states:
  s0_post_intro:
    script:
      # The title screen sets the placeholder name NINTEN.
      - {name: skip the opening, press: start, limit: 200, until: {player_name: 0x8D888D93}}
      # A spare START would pick NEW GAME, so each waits out the cry and the fade.
      - name: leave the title
        press: start
        pause: 360
        limit: 20
        until: &main_menu
          {menu_y: 2, menu_x: 1, menu_last: 1, menu_keys: 0x0B, top_row_tile: 0xED, save_file: 1}
      - {name: move to OPTION, press: down, pause: 24, limit: 5, until: {menu_item: 1}}
      - {name: open the options, press: a, pause: 96, limit: 5, until: {menu_y: 3}}
      - {name: choose fast text, press: left, pause: 24, limit: 5, until: {options: 1}}
      # A spare B would return to the title.
      - {name: leave the options, press: b, pause: 120, limit: 5, until: *main_menu}
      # The game sets the map and the position here, before Oak speaks.
      - {name: pick NEW GAME, press: a, pause: 96, limit: 5, until: {map: 38, money: 3000}}
      # B moves text on and the name menus ignore it, while A would open the keyboard.
      - name: hear Oak
        press: b
        limit: 400
        until: &name_menu
          {menu_y: 2, menu_x: 1, menu_last: 3, menu_keys: 0x01, menu_item: 0, top_row_tile: 0xED}
      - {name: move to the first name, press: down, pause: 24, limit: 5, until: {menu_item: 1}}
      - name: name the player
        press: a
        pause: 48
        limit: 5
        until: {player_name: &red_or_blue [0x91848350, 0x818B9484]}
      - {name: meet the rival, press: b, limit: 400, until: *name_menu}
      - {name: move to his first name, press: down, pause: 24, limit: 5, until: {menu_item: 1}}
      - {name: name the rival, press: a, pause: 48, limit: 5, until: {rival_name: *red_or_blue}}
      - {name: hear the last speech, press: b, limit: 400, until: {playing: true}}
      - name: arrive in the bedroom
        press: wait
        until: {bedroom_script: 1, facing: 4, text: 0, ignored_buttons: 0, scripted: 0, walking: 0}
    checks:
      # In every state the player is free to walk, and the canary is clear.
      <<: &free
        {battle: 0, text: 0, ignored_buttons: 0, scripted: 0, walking: 0, got_bike_voucher: false}
      map: 38
      x: 3
      y: 6
      bedroom_script: 1
      party_count: 0
      badges: 0
      money: 3000
      clear_event_bytes: 320
      options: 1

  # After the rival's fight, in the lab or in Pallet Town.
  s1_post_starter:
    after: s0_post_intro
    checks:
      <<: *free
      map: [40, 0]
      party_count: 1
      species: [0xB0, 0xB1, 0x99]  # Charmander, Squirtle, Bulbasaur
      level: [5, 6]
      hp: {min: 1}
      followed_oak_into_lab: true
      got_starter: true
      battled_rival_in_oaks_lab: true
      got_pokedex: false
      badges: 0

  # In Pewter City or its gym.
  s2_pre_brock:
    after: s1_post_starter
    checks:
      <<: *free
      map: [2, 54]
      party_count: {min: 1, max: 6}
      followed_oak_into_lab: true
      got_starter: true
      battled_rival_in_oaks_lab: true
      got_pokedex: true
      got_oaks_parcel: true
      got_tm34: false
      beat_brock: false
      badges: 0

  s3_post_brock:
    after: s2_pre_brock
    checks:
      <<: *free
      map: [54, 2]
      party_count: {min: 1, max: 6}
      beat_pewter_gym_trainer_0: true
      beat_brock: true
      badges: 1
