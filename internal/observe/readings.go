package observe

import (
	"maps"
	"time"
)

// readings spares a source the same question in every pass of the daemon.
type readings[Key comparable, Value any] map[Key]reading[Value]

type reading[Value any] struct {
	value  Value
	expiry time.Time
}

// get returns the answer that still stands, or else reads one, which then stands for as long as read says.
func (r *readings[Key, Value]) get(key Key, read func() (Value, time.Duration, error)) (Value, error) {
	if known := (*r)[key]; time.Now().Before(known.expiry) {
		return known.value, nil
	}
	maps.DeleteFunc(*r, func(_ Key, known reading[Value]) bool { return !time.Now().Before(known.expiry) })
	value, lasts, err := read()
	if err == nil {
		if *r == nil {
			*r = readings[Key, Value]{}
		}
		(*r)[key] = reading[Value]{value, time.Now().Add(lasts)}
	}
	return value, err
}
