module github.com/larder/larder/bench

go 1.26.0

require github.com/larder/larder v0.0.0

replace github.com/larder/larder => ../
