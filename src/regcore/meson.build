py = import('python').find_installation(pure: false)

checked = get_option('boundscheck') ? 'True' : 'False'
add_project_arguments(
  '-3', '-I', meson.project_source_root() / 'src',
  '-Xboundscheck=' + checked, '-Xinitializedcheck=' + checked,
  '-Xwraparound=False', '-Xcdivision=True', '-Xcpow=True', '-Xauto_pickle=False',
  language: 'cython',
)
# Neither changes a result; they let sqrt be inlined and comparisons be vectorised.
add_project_arguments('-fno-math-errno', '-fno-trapping-math', language: 'c')

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma',
               '-mprefer-vector-width=512'],
  }
endif

kernels = []
foreach name, flags : instruction_sets
  kernels += static_library(
    'kernels_' + name, '_simd/kernels.c',
    c_args: flags + ['-fopenmp-simd', '-DKERNEL_TABLE=kernels_' + name],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

py.extension_module(
  '_isa', '_isa.pyx', '_simd/dispatch.c',
  c_args: '-DREGCORE_VERSION="@0@"'.format(meson.project_version()),
  link_with: kernels, subdir: 'regcore', install: true,
)

foreach name : [
  '_accelerated', '_backprop', '_bilinear', '_block_newton', '_blocks', '_bytes', '_callbacks',
  '_cd', '_certificate', '_clusters', '_coupled', '_curvature', '_custom', '_dense', '_dense_rows',
  '_descent', '_design', '_elementwise', '_engine', '_exchange', '_factor', '_fitted',
  '_gram_design', '_group_screen', '_groups', '_guarded', '_history', '_images', '_in_place',
  '_jumps', '_kronecker', '_lapack', '_layers', '_leaps', '_ledger', '_line', '_local', '_loss',
  '_mapping', '_margins', '_memory', '_method', '_model', '_newton', '_outputs', '_panels',
  '_penalty', '_perspective', '_preconditioner', '_products', '_prox', '_qr', '_ray_factor',
  '_rays', '_reflections', '_relaxation', '_roster', '_rough', '_row_lists', '_sampled', '_scatter',
  '_screen', '_secants', '_separable', '_smooth', '_sparse', '_subproblem', '_table', '_tableau',
  '_targets', '_team', '_tiled', '_together', '_tree', '_whole', '_working_set',
]
  py.extension_module(name, name + '.pyx', subdir: 'regcore', install: true)
endforeach

py.install_sources(
  '__init__.py', '_axes.py', '_categories.py', '_columns.py', '_config.py', '_criteria.py',
  '_elsewhere.py', '_labels.py', '_layout.py', '_matrix.py', '_norm_maps.py', '_operands.py',
  '_prediction.py', '_progress.py', '_results.py', '_roots.py', '_shrinkage.py', '_threads.py',
  '_tweedie.py', '_validation.py', 'losses.py', 'prox.py', 'py.typed',
  '_completion/__init__.py', '_completion/_certificate.py', '_completion/_factors.py',
  '_completion/_pattern.py', '_completion/_problem.py', '_completion/_solver.py',
  '_completion/_spectrum.py', '_completion/_steps.py',
  '_minimize/__init__.py', '_minimize/_api.py', '_minimize/_balls.py', '_minimize/_function.py',
  '_minimize/_terms.py',
  '_network/__init__.py', '_network/_model.py', '_network/_settings.py', '_network/_training.py',
  '_remote/__init__.py', '_remote/_accumulator.py', '_remote/_block.py', '_remote/_census.py',
  '_remote/_descent.py', '_remote/_folds.py', '_remote/_metrics.py', '_remote/_model.py',
  '_remote/_moments.py', '_remote/_probes.py', '_remote/_problem.py', '_remote/_proof.py',
  '_remote/_roster.py', '_remote/_run.py', '_remote/_scoring.py', '_remote/_search.py',
  '_remote/_secants.py', '_remote/_setting.py', '_remote/_source.py', '_remote/_stand_in.py',
  '_remote/_start.py',
  '_ridge/__init__.py', '_ridge/_complement.py', '_ridge/_data.py', '_ridge/_forms.py',
  '_ridge/_krylov.py', '_ridge/_leave_out.py', '_ridge/_pencil.py', '_ridge/_rank.py',
  '_ridge/_rounded.py', '_ridge/_solver.py',
  '_subsets/__init__.py', '_subsets/_branching.py', '_subsets/_expansion.py', '_subsets/_gram.py',
  '_subsets/_pools.py', '_subsets/_proof.py', '_subsets/_roots.py', '_subsets/_run.py',
  '_subsets/_squares.py', '_subsets/_trials.py',
  '_svm/__init__.py', '_svm/_interior.py', '_svm/_machine.py', '_svm/_solver.py',
  'diagnostics/__init__.py', 'diagnostics/_bias_variance.py', 'diagnostics/_bound.py',
  'diagnostics/_conditioning.py', 'diagnostics/_shared.py', 'diagnostics/_shrinkage.py',
  'estimators/__init__.py', 'estimators/_base.py', 'estimators/_bayesian.py',
  'estimators/_best_subset.py', 'estimators/_elastic_net.py', 'estimators/_elastic_net_cv.py',
  'estimators/_evidence.py', 'estimators/_features.py', 'estimators/_glm.py',
  'estimators/_group_lasso.py', 'estimators/_legendre.py', 'estimators/_logistic.py',
  'estimators/_logistic_cv.py', 'estimators/_mlp.py', 'estimators/_multi_task.py',
  'estimators/_network_base.py', 'estimators/_paths.py', 'estimators/_posterior.py',
  'estimators/_regularized.py', 'estimators/_ridge.py', 'estimators/_soft_impute.py',
  'estimators/_svc.py',
  'penalties/__init__.py', 'penalties/_base.py', 'penalties/_count.py', 'penalties/_custom.py',
  'penalties/_elastic_net.py', 'penalties/_frames.py', 'penalties/_separable.py',
  'penalties/_structured.py',
  'plot/__init__.py', 'plot/_ball.py', 'plot/_canvas.py', 'plot/_coefficients.py',
  'plot/_errors.py', 'plot/_names.py', 'plot/_plane.py', 'plot/_training.py',
  'selection/__init__.py', 'selection/_api.py', 'selection/_basis.py', 'selection/_curved.py',
  'selection/_doubts.py', 'selection/_folds.py', 'selection/_leave_out.py',
  'selection/_leverages.py', 'selection/_moments.py', 'selection/_result.py',
  'selection/_search.py',
  'solvers/__init__.py', 'solvers/_api.py', 'solvers/_arguments.py', 'solvers/_ball.py',
  'solvers/_best_subset.py', 'solvers/_degrees.py', 'solvers/_drive.py', 'solvers/_faces.py',
  'solvers/_frontier.py', 'solvers/_hessians.py', 'solvers/_hinge.py', 'solvers/_narrow.py',
  'solvers/_norms.py', 'solvers/_pivots.py', 'solvers/_problem.py', 'solvers/_pursuit.py',
  'solvers/_quadratic.py', 'solvers/_refit.py', 'solvers/_relax.py', 'solvers/_remainders.py',
  'solvers/_responses.py', 'solvers/_row_space.py', 'solvers/_run.py', 'solvers/_scored.py',
  'solvers/_scoring.py', 'solvers/_smooth.py', 'solvers/_solutions.py', 'solvers/_span.py',
  'solvers/_squared.py', 'solvers/_squared_hinge.py', 'solvers/_start.py',
  'solvers/_stored_rows.py', 'solvers/_tied.py',
  '_backprop.pyi', '_bilinear.pyi', '_callbacks.pyi', '_coupled.pyi', '_custom.pyi', '_dense.pyi',
  '_descent.pyi', '_design.pyi', '_elementwise.pyi', '_engine.pyi', '_exchange.pyi', '_fitted.pyi',
  '_gram_design.pyi', '_groups.pyi', '_guarded.pyi', '_in_place.pyi', '_isa.pyi', '_lapack.pyi',
  '_layers.pyi', '_leaps.pyi', '_ledger.pyi', '_local.pyi', '_loss.pyi', '_margins.pyi',
  '_model.pyi', '_penalty.pyi', '_perspective.pyi', '_products.pyi', '_sampled.pyi', '_scatter.pyi',
  '_separable.pyi', '_smooth.pyi', '_sparse.pyi', '_tableau.pyi', '_targets.pyi', '_team.pyi',
  '_tree.pyi', '_whole.pyi',
  subdir: 'regcore', preserve_path: true,
)
