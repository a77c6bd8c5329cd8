/* One page and one loadable segment, which is all that musl can read. */
SECTIONS {
	. = SIZEOF_HEADERS;
	.hash : { *(.hash) } :text
	.gnu.hash : { *(.gnu.hash) }
	.dynsym : { *(.dynsym) }
	.dynstr : { *(.dynstr) }
	.gnu.version : { *(.gnu.version) }
	.gnu.version_d : { *(.gnu.version_d) }
	.dynamic : { *(.dynamic) } :text :dynamic
	.eh_frame_hdr : { *(.eh_frame_hdr) } :text :unwind
	.eh_frame : { *(.eh_frame) } :text
	.text : { *(.text) }
	/* The stub stores the address of its gate in the last word of the page. */
	.slot 4088 (NOLOAD) : { HIDDEN(gate_slot = .); }
}

PHDRS {
	text PT_LOAD FLAGS(5) FILEHDR PHDRS;
	dynamic PT_DYNAMIC FLAGS(4);
	unwind PT_GNU_EH_FRAME;
}

VERSION {
	LINUX_2.6 { global: __vdso_*; local: *; };
}
