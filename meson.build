project(
  'regcore', 'c', 'cython',
  version: '0.6.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4',
  # GNU C, because strict ISO C turns off fused multiply-add.
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

subdir('src/regcore')
