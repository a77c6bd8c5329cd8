package objects

import "container/list"

// A cache is a map that forgets what was used longest ago.
type cache[K comparable, V any] struct {
	limit   int
	entries map[K]*list.Element
	order   list.List // of entry[K, V], the latest first
}

type entry[K, V any] struct {
	key   K
	value V
}

func newCache[K comparable, V any](limit int) *cache[K, V] {
	return &cache[K, V]{limit: limit, entries: map[K]*list.Element{}}
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	element, ok := c.entries[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(element)
	return element.Value.(entry[K, V]).value, true
}

func (c *cache[K, V]) put(key K, value V) {
	c.remove(key)
	if len(c.entries) == c.limit {
		c.remove(c.order.Back().Value.(entry[K, V]).key)
	}
	c.entries[key] = c.order.PushFront(entry[K, V]{key, value})
}

func (c *cache[K, V]) remove(key K) {
	if element, ok := c.entries[key]; ok {
		c.order.Remove(element)
		delete(c.entries, key)
	}
}
