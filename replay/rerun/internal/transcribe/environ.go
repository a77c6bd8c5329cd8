//go:build linux && amd64

package transcribe

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

// environOf finds a guest's variables at the top of its first stack, where the kernel has put pointers to them just
// before the auxiliary vector. It never returns nil.
func environOf(g *player.Guest) []string {
	const (
		pageSizeEntry, mostEntries = 6, 64
		longest                    = 128 << 10 // of a variable
		stacks                     = 0x7f0000000000
	)
	mark := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, pageSizeEntry), recording.PageSize)
	environ := []string{}
	g.Scan(stacks, 1<<47, func(_ uint64, piece []byte) {
		at := bytes.LastIndex(piece, mark)
		if at < 0 || at%8 != 0 {
			return
		}
		word := func(at int) uint64 { return binary.LittleEndian.Uint64(piece[at:]) }
		for at >= 16 && word(at-16) > 0 && word(at-16) < mostEntries {
			at -= 16
		}
		for at >= 8 && word(at-8) == 0 { // unsetenv leaves more than one
			at -= 8
		}
		var found []string
		for ; at >= 8 && word(at-8) != 0; at -= 8 {
			variable := g.Text(word(at-8), longest)
			if !strings.Contains(variable, "=") {
				return
			}
			found = append(found, variable)
		}
		if slices.Reverse(found); len(found) > 0 {
			environ = found // the highest, as the pieces come in order
		}
	})
	return environ
}
