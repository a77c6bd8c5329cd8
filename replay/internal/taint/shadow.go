package taint

const pageSize = 4096

// A shadow has a bit for each byte of memory.
type shadow struct {
	pages map[uint64]*[pageSize / 64]uint64
	// Most memory is clean. This has a bit for each page that may not be, by the low bits of its number.
	suspect [1 << 10]uint64
}

func (s *shadow) isClean(addr, size uint64) bool {
	first, last := uint16(addr/pageSize), uint16((addr+size-1)/pageSize)
	return size <= pageSize && (s.suspect[first/64]>>(first%64)|s.suspect[last/64]>>(last%64))&1 == 0
}

func ones(count uint64) uint64 { return 1<<min(count, 64) - 1 }

// load returns the bits of up to 64 bytes. For more, it returns all or none.
func (s *shadow) load(addr, size uint64) (mask uint64) {
	if s.isClean(addr, size) {
		return 0
	}
	for done := uint64(0); done < size; {
		at := addr + done
		count := min(size-done, 64-at%64)
		if page := s.pages[at/pageSize]; page == nil {
			count = min(size-done, pageSize-at%pageSize)
		} else if part := page[at%pageSize/64] >> (at % 64) & ones(count); part != 0 && size > 64 {
			return all
		} else {
			mask |= part << done
		}
		done += count
	}
	return mask
}

// store sets the bits of up to 64 bytes. For more, it takes all or none.
func (s *shadow) store(addr, size, mask uint64) {
	if mask == 0 && s.isClean(addr, size) {
		return
	} else if mask != 0 && size > 64 {
		mask = all
	}
	for done := uint64(0); done < size; {
		at := addr + done
		count, page, part := min(size-done, 64-at%64), s.pages[at/pageSize], mask
		if size <= 64 {
			part >>= done
		}
		if part &= ones(count); page == nil && part != 0 {
			page = s.add(at / pageSize)
		}
		if page != nil {
			word := &page[at%pageSize/64]
			*word = *word&^(ones(count)<<(at%64)) | part<<(at%64)
		} else if mask == 0 {
			count = min(size-done, pageSize-at%pageSize)
		}
		done += count
	}
}

func (s *shadow) add(number uint64) *[pageSize / 64]uint64 {
	if s.pages == nil {
		s.pages = map[uint64]*[pageSize / 64]uint64{}
	}
	s.pages[number] = new([pageSize / 64]uint64)
	s.suspect[uint16(number)/64] |= 1 << (number % 64)
	return s.pages[number]
}

func (s *shadow) copy(to, from, size uint64) {
	for done := uint64(0); done < size; done += 64 {
		count := min(size-done, 64)
		s.store(to+done, count, s.load(from+done, count))
	}
}

// clear is store for a range that may be vast.
func (s *shadow) clear(addr, size uint64) {
	if size/pageSize <= uint64(len(s.pages)) {
		s.store(addr, size, 0)
		return
	}
	for number := range s.pages {
		if from, to := max(addr, number*pageSize), min(addr+size, (number+1)*pageSize); from < to {
			s.store(from, to-from, 0)
		}
	}
}

const all = ^uint64(0)
