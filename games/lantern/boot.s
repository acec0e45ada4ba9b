; Start-up, and the two jobs that must be quick: reading the pad and copying to video memory.
	.module boot
	.globl _main, _frames, _held, _pressed, _tile_map

	.area _HEADER (ABS)
	.org 0x40
	jp vblank
	.org 0x100
	nop
	jp start

	.org 0x150
start:
	di
	ld sp, #0xE000
	ld hl, #0xC000
1$:	xor a
	ld (hl+), a
	ld a, h
	cp #0xE0
	jr nz, 1$
	ld a, #1		; Only vblank ends a HALT.
	ldh (0xFF), a
	ei
	jp _main

; Counts frames and latches new presses, so that none is lost while the game is drawing.
vblank:
	push af
	push bc
	push hl
	ld hl, #_frames
	inc (hl)
	ld a, #0x20		; Directions go in the high half,
	ldh (0x00), a
	ldh a, (0x00)
	ldh a, (0x00)
	and #0x0F
	swap a
	ld b, a
	ld a, #0x10		; buttons in the low half.
	ldh (0x00), a
	ldh a, (0x00)
	ldh a, (0x00)
	and #0x0F
	or b
	cpl
	ld b, a
	ld hl, #_held
	xor (hl)
	and b
	ld (hl), b
	ld hl, #_pressed
	or (hl)
	ld (hl), a
	pop hl
	pop bc
	pop af
	reti

	.area _CODE
_next_frame::
	halt
	nop
	ret

; Copies the tile map to the background, in two vblanks: one has time for nine rows.
_show::
	ld hl, #_tile_map
	ld de, #0x9800
	call nine_rows
nine_rows:
	call _next_frame
	ld b, #9
1$:
	.rept 20
	ld a, (hl+)
	ld (de), a
	inc e
	.endm
	ld a, e
	add #12
	ld e, a
	jr nc, 2$
	inc d
2$:	dec b
	jr nz, 1$
	ret

	.area _HOME
	.area _INITIALIZER
	.area _GSINIT
	.area _GSFINAL
	.area _DATA
	.area _INITIALIZED
