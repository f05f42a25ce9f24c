package crew

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// synctest fails a test that leaves a goroutine behind.
func TestJobsRunAtOnceAndIdleGoroutinesEnd(t *testing.T) {
	for name, end := range map[string]func(*Crew[int]){
		"in time":  func(*Crew[int]) { time.Sleep(2 * dismissAfter) },
		"on Close": (*Crew[int]).Close,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sum atomic.Int64
				c := New(func(n int) {
					time.Sleep(time.Millisecond)
					sum.Add(int64(n))
				})
				c.closed = false
				for range 2 {
					for range 2 * maxIdle {
						c.Go(1)
					}
					time.Sleep(time.Millisecond)
					synctest.Wait()
				}
				if sum.Load() != 4*maxIdle {
					t.Errorf("%d jobs ran", sum.Load())
				}
				end(c)
			})
		})
	}
}
