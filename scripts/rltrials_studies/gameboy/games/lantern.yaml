# Lantern Quest, built from games/lantern. docs/reference/game-spec.md describes this format.
title: Lantern Quest
sha1: ada9375ff3929491607506c317d8a74f83931332

variables:
  map: {address: 0xD35E}
  x: {address: 0xD362}
  y: {address: 0xD361}
  facing: {address: 0xC109}  # 0 down, 4 up, 8 left, 12 right
  level: {address: 0xD18C}
  hp: {address: 0xD16C, size: 2}
  max_hp: {address: 0xD18D, size: 2}
  badges: {address: 0xD356}
  money: {address: 0xD347, size: 3, encoding: bcd}
  party_count: {address: 0xD163}
  battle: {address: 0xD057}  # 0 none, 1 wild, 2 duel, 255 just lost
  enemy_hp: {address: 0xCFE6, size: 2}
  enemy_max_hp: {address: 0xCFF4, size: 2}
  text: {address: 0xCFC4, mask: 0x01}  # a message or the START menu is open
  text_box: {address: 0xD125}  # the last one drawn: 1 message, 2 menu
  menu_item: {address: 0xCC26}
  playing: {address: 0xD732, mask: 0x01}

party:
  count: party_count
  slots: [{level: level, hp: hp, max_hp: max_hp}]

maps:
  0: village
  1: home
  2: meadow
  3: crossing
  4: shed
  5: woods
  6: lighthouse

flags:
  got_lantern: {address: 0xD747, bit: 0, reward: 2}
  got_companion: {address: 0xD74B, bit: 2, reward: 2}
  beat_rival: {address: 0xD74B, bit: 3, reward: 3}
  heard_errand: {address: 0xD74D, bit: 0, reward: 2}
  got_oil: {address: 0xD74E, bit: 1, reward: 3}
  delivered_oil: {address: 0xD74E, bit: 0, reward: 3}
  found_tonics: {address: 0xD7F3, bit: 3, reward: 1}  # optional
  beat_scout: {address: 0xD7F3, bit: 2, reward: 3}
  beat_apprentice: {address: 0xD755, bit: 2, reward: 3}
  beat_keeper: {address: 0xD755, bit: 7, reward: 5}

milestones:
  companion: {when: {got_companion: true}, reward: 1}
  crossing: {when: {map: 3}, reward: 1}
  lighthouse: {when: {map: 6}, reward: 2}
  badge: {when: {badges: 1}}

# Each map is 10x9 squares, few enough to give every column and row an input of its own.
symbolic:
  - {variable: x, scale: 9}
  - {variable: y, scale: 8}
  - {variable: x, values: [1, 2, 3, 4, 5, 6, 7, 8]}
  - {variable: y, values: [1, 2, 3, 4, 5, 6, 7]}
  - {variable: map, values: [0, 1, 2, 3, 4, 5, 6]}
  - {variable: facing, values: [0, 4, 8, 12]}
  - {variable: level, scale: 12}
  - {variable: hp, over: max_hp}
  - {variable: badges, scale: 1}
  - {variable: battle, values: [1, 2]}
  - {variable: enemy_hp, over: enemy_max_hp}
  - {variable: text_box, values: [1, 2], when: {text: 1}}
  - {variable: menu_item, values: [0, 1, 2], when: {battle: [1, 2], text: 0}}

tile_map: 0xC3A0

states:
  post_intro:
    script:
      - {name: title, press: start, until: {text: 1}}
      - {name: intro, press: a, until: {playing: 1}}
    checks: {map: 1, x: 3, y: 3, text: 0, party_count: 0, money: 3000, got_lantern: false}

  post_companion:
    after: post_intro
    reflexes: &talk_and_fight
      - {when: {text: 1}, press: a}
      - {when: {battle: {min: 1}}, press: a}
    script:
      - {name: line up with the door, press: right, until: {x: 4}}
      - {name: leave home, press: down, until: {map: 0}}
      - {name: reach the road, press: down, until: {y: 5}}
      - {name: meet the elder, press: right, until: {got_companion: true}}
    checks: {map: 0, got_lantern: true, party_count: 1, level: 5, hp: 20, max_hp: 20}

  post_errand:
    after: post_companion
    reflexes: *talk_and_fight
    script:
      - {name: cross the meadow, press: right, until: {map: 3, x: 3}}
      - {name: enter the shed, press: up, until: {map: 4, y: 4}}
      - {name: open the chest, press: a, until: {got_oil: true}}
      - {name: leave the shed, press: down, until: {map: 3, y: 5}}
      - {name: walk to the warden, press: right, until: {x: 5}}
      - {name: hand over the oil, press: a, until: {delivered_oil: true}}
    checks: {map: 3, beat_rival: true, heard_errand: true, hp: {min: 1}, badges: 0}

  pre_keeper:
    after: post_errand
    reflexes: *talk_and_fight
    script:
      - {name: cross the bridge, press: right, until: {map: 5, x: 2}}
      - {name: walk to the chest, press: up, until: {y: 2}}
      - {name: open the chest, press: a, until: {found_tonics: true}}
      - {name: walk back, press: down, until: {y: 7}}
      - {name: pass the scout, press: right, until: {x: 6}}
      - {name: leave the trees, press: up, until: {y: 3}}
      - {name: line up with the door, press: right, until: {x: 7}}
      - {name: enter the lighthouse, press: up, until: {map: 6}}
      - {name: first hall, press: left, until: {x: 3}}
      - {name: meet the apprentice, press: up, until: {y: 5}}
      - {name: second hall, press: right, until: {x: 5}}
      - {name: climb to the lamp, press: up, until: {y: 1}}
      - {name: face the keeper, press: left, until: {facing: 8}}
    checks: {map: 6, beat_scout: true, beat_apprentice: true, beat_keeper: false, badges: 0}

  post_badge:
    after: pre_keeper
    reflexes: *talk_and_fight
    script:
      - {name: beat the keeper, press: a, until: {badges: 1}}
    checks: {map: 6, beat_keeper: true, badges: 1}
