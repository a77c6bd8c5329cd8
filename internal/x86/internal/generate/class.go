//go:build zydis && cgo

package main

import (
	"regexp"
	"slices"
	"strings"
)

// classRules are tried in order. Zydis's categories go by instruction set as
// often as by kind of work, so the mnemonic decides for most vector instructions.
var classRules = []struct{ class, categories, mnemonics string }{
	{"ClassNop", "NOP WIDENOP PREFETCH PREFETCHWT1 CLDEMOTE", `endbr..|pause|fnop|v(gather|scatter)pf.*`},
	{"ClassAtomic", "", `[lms]fence`},
	{"ClassSystem", "", `iret.?|x(begin|end|abort|test)|v?(ld|st)mxcsr|fx(save|rstor).*|(ld|st)tilecfg|tilerelease`},
	{"ClassString", "STRINGOP", ``},
	{"ClassBranch", "COND_BR UNCOND_BR", ``},
	{"ClassCall", "CALL", ``},
	{"ClassReturn", "RET", ``},
	{"ClassStack", "PUSH POP", `enter|leave`},
	{"ClassX87", "X87_ALU FCMOV", `fisttp|f?emms`},
	{"ClassCrypto", "AES VAES SHA GFNI PCLMULQDQ VPCLMULQDQ KEYLOCKER KEYLOCKER_WIDE PADLOCK", `crc32|vpclmulqdq`},
	{"ClassMultiply", "", `i?mul|mulx`},
	{"ClassDivide", "", `i?div`},
	{"ClassArithmetic", "BINARY ADOX_ADCX", `lea|xadd|cmpxchg.*`},
	{"ClassShuffle", "", `v?(cvt|p?shuf|p?unpck|pack|p?align|p?blend|p?insr|p?extr[bwdq]|insert|extract|p?broadcast|perm|pperm|p?expand|p?compress).*|` +
		`v?(pmov([sz]x|s|us)?[bwdq]{2}|mov(ddup|s[hl]dup|hlps|lhps)|p?movmsk.*|pmov(m2.|.2m)|ps[lr]ldq)|p(i2f|f2i).|pswapd`},
	{"ClassMove", "DATAXFER CMOV MOVDIR", `[kv]?mov.*|v?p?(maskmov|gather|scatter).*|v?lddqu|xlat|vzero.*|c(bw|wde?|dqe?|qo)|tile(load|store|zero).*`},
	{"ClassLogic", "BITBYTE BMI1 BMI2 TBM LZCNT ROTATE SHIFT SETCC FLAGOP KMASK", `and|or|xor|not|test|popcnt|bextr`},
	{"ClassFloatDivide", "", `v?(div|r?sqrt|rcp|exp2).*|pf(r?cp|r?sq).*`},
	{"ClassFloatMultiply", "", `v?(mul|dp)[ps][sdh]|v4?f[nc]?m(add|sub|ul).*|[vt]dpbf16ps|pfmul`},
	{"ClassFloatAdd", "", `v?(h?add|h?sub|addsub|min|max|cmp|u?comi|round|rndscale|reduce|range|getexp|getmant|scalef|fixupimm|fpclass|frcz)[ps][sdh]|pf.*`},
	{"ClassVectorInteger", "LOGICAL LOGICAL_FP", `vp.*|p(abs|add|avg|cmp|h|m[aiu]|s[ailru]).*|v?(mpsadbw|dbpsadbw)|tdpb..d|extrq`},
}

// classes remembers the outcome of the rules, which millions of probes need.
var classes = map[[2]string]string{}

// classOf returns the name of an x86.Class.
func classOf(in *instruction) string {
	if in.locked || in.mnemonic == "xchg" && len(in.memory) > 0 {
		return "ClassAtomic"
	}
	key := [2]string{in.category, in.mnemonic}
	if classes[key] == "" {
		classes[key] = applyClassRules(in)
	}
	return classes[key]
}

func applyClassRules(in *instruction) string {
	for _, rule := range classRules {
		if slices.Contains(strings.Fields(rule.categories), in.category) ||
			regexp.MustCompile("^(?:"+rule.mnemonics+")$").MatchString(in.mnemonic) {
			return rule.class
		}
	}
	return "ClassSystem"
}
