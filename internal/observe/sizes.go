package observe

import "time"

// startSizes starts to measure the left-over directories, and returns the function that takes in
// the sizes known by then. No decision rests on them.
func (ob *observation) startSizes() (finish func()) {
	s := ob.snapshot
	if ob.Fresh || s.Listed == nil {
		return func() {}
	}
	deadline := time.Now().Add(ob.sizeWait())
	ob.Leftovers.Measure(ob.measured, 0)
	return func() {
		sizes := ob.Leftovers.Measure(ob.measured, time.Until(deadline))
		for id, traces := range s.Traces {
			if size, ok := sizes[traces.Directory]; ok {
				traces.Contents.Size = size
				s.Traces[id] = traces
			}
		}
		if ob.Backoff == 0 { // Only the daemon has a use for more. Asking for no directory ends the measuring.
			ob.Leftovers.Measure(nil, 0)
		}
	}
}

// sizeWait is how long a snapshot waits for sizes. The daemon has them by a later pass.
func (ob *observation) sizeWait() time.Duration {
	switch {
	case ob.Thorough || ob.AwaitSizes:
		return 2 * time.Second
	case ob.Backoff > 0:
		return 0
	}
	return 3 * time.Millisecond
}
