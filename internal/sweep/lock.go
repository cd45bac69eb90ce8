package sweep

import "context"

// hostLock is one pass's hold on the lock that keeps passes from changing the host at once.
type hostLock struct {
	store Store
	// unlock is nil while the lock is not held. waited reports that another pass had it just before.
	unlock func()
	waited bool
}

func (l *hostLock) take(ctx context.Context) error {
	unlock, waited, err := l.store.Lock(ctx)
	if err == nil {
		l.unlock, l.waited = unlock, waited
	}
	return err
}

func (l *hostLock) held() bool { return l.unlock != nil }

func (l *hostLock) release() {
	if l.held() {
		l.unlock()
		l.unlock = nil
	}
}
